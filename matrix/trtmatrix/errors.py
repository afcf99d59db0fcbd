"""The errors that are shown to the user as a message. Any other exception is a bug in trtmatrix."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """The command line or a file that the user gave is wrong. Exit code 2."""


class HostError(Exception):
    """The host cannot do what was asked, which says nothing about any model. Exit code 3."""

    def __init__(self, message: str, *, advice: str = "", log: str = "") -> None:
        super().__init__(message)
        self.message = message
        #: What the user can do about it.
        self.advice = advice
        #: Output of the program that failed.
        self.log = log


class UnavailableError(HostError):
    """Nothing is broken, but the target or feature is not available on this host. Its cells are `skipped`."""


class StoppedError(Exception):
    """The run was told to stop, by its time budget or a signal. Running work is left undone."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the nearest valid spelling, or the choices if none is near."""
    names = sorted(choices)
    if nearest := difflib.get_close_matches(word, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    if not names:
        return "There are none to choose from."
    return f"Choose from: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}."
