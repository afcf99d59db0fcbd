"""Writes the site's files. Whatever text goes through here stays text."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic_core import to_json

from trtmatrix.logs import printable


class Output:
    def __init__(self, folder: Path, filters: Mapping[str, Callable[..., Any]]) -> None:
        self.folder = folder
        self.templates = Environment(
            loader=PackageLoader("trtmatrix.report"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self.templates.filters.update(filters, face=cache(self._face))

    def _face(self, look: object, varies: bool) -> object:
        return vars(self.templates.get_template("parts.html").module)["face"](look, varies)

    def page(self, path: str, template: str, **values: Any) -> None:
        text = self.templates.get_template(template).render(root="../" * path.count("/"), path=path, **values)
        (self.folder / path).write_text(printable(text), encoding="utf-8")

    def data(self, name: str, value: object) -> None:
        """Write data as a script, since a page opened from disk may not fetch. Browsers parse JSON text fastest."""
        text = to_json(value, inf_nan_mode="strings").decode()
        (self.folder / "data" / f"{name}.js").write_text(f'provide("{name}",{json.dumps(text)})\n', encoding="ascii")


def short_hash(*values: object) -> str:
    return hashlib.blake2b(repr(values).encode(), digest_size=6).hexdigest()


def file_name(name: str) -> str:
    """Return a page's file name that is safe in any address, and distinct even where file names ignore case."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,79}", name):
        return f"{name}.html"
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
    return f"{readable or 'page'}~{short_hash(name)}.html"
