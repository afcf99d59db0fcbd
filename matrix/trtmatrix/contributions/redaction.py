"""Removes paths, host names and user names from the messages of a contribution."""

from __future__ import annotations

import getpass
import os
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from trtmatrix.logs import one_line, without_local_paths

#: Stands for whatever was removed.
REMOVED = "<removed>"

#: A node name such as /conv1/Conv looks like a path. So a path is recognised by its first folder.
_USUAL_ROOTS = frozenset({
    "Users", "content", "etc", "home", "kaggle", "media", "mnt", "nix", "opt", "private", "proc", "root", "run",
    "scratch", "srv", "tmp", "usr", "var", "workspace",
})  # fmt: skip
#: These names identify nobody, and are ordinary words in messages.
_COMMON_NAMES = frozenset({"admin", "default", "host", "local", "localhost", "node", "root", "runner", "test", "user"})


def has_path(text: str) -> bool:
    """Say whether a text holds a path. The answer is the same on every host."""
    return _path_pattern(_USUAL_ROOTS).search(text) is not None


class Redactor:
    """Knows this host's folders and names."""

    def __init__(self, names: Iterable[str] = (), roots: Iterable[str] = ()) -> None:
        self._paths = _path_pattern(_USUAL_ROOTS | frozenset(roots))
        words = sorted({name for name in names if len(name) > 2 and name.lower() not in _COMMON_NAMES}, key=len)
        choices = "|".join(map(re.escape, reversed(words))) or "(?!)"
        self._names = re.compile(rf"(?<![^\W_])(?:{choices})(?![^\W_])", re.IGNORECASE)

    @classmethod
    def for_this_host(cls) -> Redactor:
        names = [platform.node(), platform.node().partition(".")[0], Path.home().name]
        with suppress(KeyError, OSError):  # In a container, the user may have no name.
            names.append(getpass.getuser())
        return cls(names, os.listdir("/"))

    def __call__(self, text: str, limit: int) -> str:
        """Return one printable line of at most `limit` characters."""
        text = "".join(each if each.isprintable() else " " for each in without_local_paths(text))
        text = self._names.sub(REMOVED, self._paths.sub(REMOVED, text))
        # Removing a name or cutting the line can leave what looks like a path.
        while self._paths.search(text := one_line(text, limit)):
            text = self._paths.sub(REMOVED, text)
        return text


@cache
def _path_pattern(roots: frozenset[str]) -> re.Pattern[str]:
    """A path may hold spaces, so it is taken to end only at a quote, a colon, a comma or a semicolon."""
    starts = [
        rf"(?<![\w/])/+(?:{'|'.join(map(re.escape, sorted(roots)))})(?![\w.-])",
        r"(?<![\w/])(?:~\w*|<\w+>)/",  # with the placeholders of `without_local_paths`
        r"(?<![\w./])\.\.?/",
        r"/(?:home|Users)/|\bfile://|\b[A-Za-z]:\\",
    ]
    return re.compile(rf"(?:{'|'.join(starts)})[^'\"`:,;]*")
