"""Keeps the paths in names such as ``python:/home/me/venv/bin/python`` out of a site that is meant for publishing."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

from markupsafe import escape

from trtmatrix.report.addresses import short_hash

_WITH_PATH = re.compile(r"(?:\w+:)?(?:python|pip):(.*[/\\].*)", re.DOTALL)


class LocalPaths:
    """It replaces text in what is written. The results keep their names, so each cell keeps its address."""

    def __init__(self, names: Iterable[str | None] = ()) -> None:
        paths = {found[1] for name in set(names) if (found := _WITH_PATH.fullmatch(name or ""))}
        self._replacements = {
            written: f"PATH-{short_hash(path)[:4]}"
            for path in paths
            for text in (path, path.replace("'", "'\"'\"'"))  # As it is, and inside a shell's quotes.
            for written in (text, str(escape(text)), json.dumps(text, ensure_ascii=False)[1:-1])
        }
        longest_first = sorted(self._replacements, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first))) if paths else None

    def hidden(self, text: str) -> str:
        """`text` is HTML or JSON."""
        return self._pattern.sub(lambda found: self._replacements[found[0]], text) if self._pattern else text
