"""The addresses of the site's pages. People link to them, so they stay the same from one site to the next."""

from __future__ import annotations

import hashlib
import re
from functools import lru_cache

from trtmatrix.enums import DEFAULT_VARIANT
from trtmatrix.knowledge.releases import ReleaseId
from trtmatrix.store.records import CellId

#: A cell's id follows it.
CELL_LINK = "cell.html?id="


def short_hash(*values: object) -> str:
    return hashlib.blake2b(repr(values).encode(), digest_size=6).hexdigest()


def file_name(name: str) -> str:
    """Return a page's file name that is safe in any address, and distinct even where file names ignore case."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,79}", name):
        return f"{name}.html"
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
    return f"{readable or 'page'}~{short_hash(name)}.html"


@lru_cache(maxsize=2**17)  # Several pages link to each cell.
def cell_id(key: CellId) -> str:
    """The first four digits depend only on the case, which keeps a case's cells in one data file."""
    return short_hash(key.case)[:4] + short_hash(*key)[:10]


def cell_href(key: CellId, side: str | None = None) -> str:
    return f"{CELL_LINK}{cell_id(key)}" + (f"&side={side}" if side else "")


def case_href(name: str) -> str:
    return f"cases/{file_name(name)}"


def variant_href(case: str, variant: str) -> str:
    return case_href(case) + ("" if variant == DEFAULT_VARIANT else f"#{variant_anchor(variant)}")


def variant_anchor(variant: str) -> str:
    return f"variant-{file_name(variant).removesuffix('.html')}"


def release_href(release: ReleaseId) -> str:
    return f"releases/{file_name(release.key)}"


def operator_file(name: str) -> str:
    return file_name(name.lower() if name.isalnum() else name)


def operator_href(name: str) -> str:
    return f"operators/{operator_file(name)}"
