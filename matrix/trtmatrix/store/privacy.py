"""Keeps the results for a user's own models apart from those that are meant for publishing."""

from __future__ import annotations

from collections.abc import Iterable

from trtmatrix.errors import InputError
from trtmatrix.store.store import Store, StoredRun

#: The profile of the runs that `trtmatrix check` makes.
PRIVATE_PROFILE = "check"


def is_private(run: StoredRun) -> bool:
    return run.header.profile == PRIVATE_PROFILE


def admit(store: Store, profiles: Iterable[str | None]) -> None:
    """Call this before adding runs of these profiles. A store holds private runs or public ones, never both."""
    incoming = {profile == PRIVATE_PROFILE for profile in profiles}
    if len(incoming | {is_private(run) for run in store.runs()}) > 1:
        raise InputError(
            f"{store.root} would mix the private results of `trtmatrix check` with results meant for publishing."
            " Keep them in separate folders, with --out."
        )
    if True in incoming:
        _hide_from_git(store)


def _hide_from_git(store: Store) -> None:
    try:
        # A folder that holds other things may be a whole project, so there only our own parts are hidden.
        is_ours = all(path.name in ("runs", "site", ".gitignore") for path in store.root.glob("*"))
        for folder in [store.root] * is_ours + [store.folder, store.root / "site"]:
            folder.mkdir(parents=True, exist_ok=True)
            if not (folder / ".gitignore").exists():
                (folder / ".gitignore").write_text("# Results for private models, from trtmatrix check.\n*\n")
    except OSError as error:
        raise InputError(f"Cannot keep results in {store.root}: {error.strerror}") from None
