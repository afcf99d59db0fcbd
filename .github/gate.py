"""The main step of action.yml: runs `trtmatrix check` or `trtmatrix upgrade` with the action's inputs."""

from __future__ import annotations

import glob
import os
import shlex
import sys
import tempfile
from pathlib import Path

from trtmatrix import InputError, cli

#: The command's option for each file is also the name of the action's output.
FILES = {"markdown": "summary.md", "junit": "junit.xml", "json": "results.json"}
USAGE = 2


def main() -> int:
    folder = Path(tempfile.mkdtemp(prefix="trtmatrix-results-", dir=os.environ["RUNNER_TEMP"]))
    files = {option: folder / name for option, name in FILES.items()}
    try:
        code = run(arguments(files))
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        code = USAGE
    written = {option: path for option, path in files.items() if path.exists()}
    append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in {"exit-code": code, **written}.items()))
    no_summary = f"trtmatrix ended with exit code {code} and wrote no summary. The log of the step says why.\n"
    append("GITHUB_STEP_SUMMARY", files["markdown"].read_text("utf-8") if "markdown" in written else no_summary)
    return code


def arguments(files: dict[str, Path]) -> list[str]:
    old, new, targets = given("from"), given("to"), lines("targets")
    if bool(old) != bool(new) or (old and targets):
        raise InputError("Give both `from` and `to` for an upgrade, or neither of them and `targets` for a check.")
    try:
        options = shlex.split(given("options").replace("\\\n", " "))
    except ValueError as error:
        raise InputError(f"`options` cannot be read: {error}.") from None
    words = ["upgrade", f"--from={old}", f"--to={new}"] if old else ["check", *(f"--target={each}" for each in targets)]
    words += [f"--require={given('require') or 'compare'}", *options]
    return [*words, *(f"--{option}={path}" for option, path in files.items()), "--", *models()]


def models() -> list[str]:
    """A glob that matches nothing is an error, or a model that was moved would silently leave the gate."""
    found = []
    for line in lines("models"):
        is_glob = glob.escape(line) != line and not os.path.exists(line)
        matches = sorted(glob.glob(line, recursive=True)) if is_glob else [line]
        if not matches:
            raise InputError(f"No file matches '{line}' in `models`.")
        found += matches
    if not found:
        raise InputError("`models` names no model.")
    return found


def run(words: list[str]) -> int:
    """The command runs in this process, because a runner that cancels a job signals only this one."""
    sys.argv = ["trtmatrix", *words]
    try:
        cli.main()
    except SystemExit as ending:
        return int(ending.code or 0)
    return 0


def given(name: str) -> str:
    return os.environ.get(f"INPUT_{name.upper()}", "").strip()


def lines(name: str) -> list[str]:
    return [line.strip() for line in given(name).splitlines() if line.strip()]


def append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as stream:
        stream.write(text)


if __name__ == "__main__":
    sys.exit(main())
