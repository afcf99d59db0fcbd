#!/usr/bin/env bash
# Keeps a store's runs on a branch of their own, so that the history outlives the runner.
# Usage, from the checkout: history.sh restore|save STORE
set -euo pipefail

action=$1
store=$(realpath -m "$2")
branch=refs/heads/${HISTORY_BRANCH:-results}
restored=refs/trtmatrix/restored

# The token is handed over for each call and never stored, so the code under test cannot read it from the checkout.
remote() {
  # shellcheck disable=SC2016
  git -c credential.helper= -c credential.helper='!f() { echo username=x-access-token; echo "password=$GH_TOKEN"; }; f' "$@"
}

case $action in
  restore)
    mkdir -p "$store/runs"
    git update-ref -d "$restored"
    # A remote that cannot be reached must stop the job here. Only one that lacks the branch is a first night.
    found=$(remote ls-remote origin "$branch")
    if [ -n "$found" ]; then
      remote fetch --quiet --no-tags origin "+$branch:$restored"
      git archive "$restored" | tar -x -C "$store"
    fi
    ;;
  save)
    scratch=$(mktemp -d)
    trap 'rm -r "$scratch"' EXIT
    export GIT_INDEX_FILE=$scratch/index
    git -C "$store" --git-dir "$(git rev-parse --absolute-git-dir)" --work-tree . add --force runs
    # One commit with no parent, or the branch would keep every run that the retention limit drops.
    commit=$(git -c user.name=trtmatrix -c user.email=trtmatrix@localhost commit-tree -m "Keep the results" "$(git write-tree)")
    # The lease refuses to overwrite results that someone else pushed during the night.
    remote push --quiet --force-with-lease="$branch:$(git rev-parse --quiet --verify "$restored" || true)" origin "$commit:$branch"
    ;;
  *)
    echo "usage: $0 restore|save STORE" >&2
    exit 2
    ;;
esac
