"""Writes ``OUT/site``, if the store has changed since the site was last written."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock

from trtmatrix.config.case import CaseFile
from trtmatrix.config.catalog import load_catalog
from trtmatrix.contributions.files import contribution_files, load_contributions
from trtmatrix.errors import HostError, InputError
from trtmatrix.files import code_digest, digest
from trtmatrix.knowledge.history import rules_digest
from trtmatrix.knowledge.releases import release_choices
from trtmatrix.knowledge.version_ranges import catalog_releases
from trtmatrix.store.indexed_runs import IndexedRuns
from trtmatrix.store.nights import nights
from trtmatrix.store.store import Store

#: Marks a folder as written by trtmatrix, and holds a fingerprint of the site's inputs.
_STAMP = ".trtmatrix"
_LOCK = ".lock"
_DRAFT = ".draft"


def write_site(store: Store, cases: Mapping[str, CaseFile]) -> Path:
    """Write the site unless it is up to date, and return its front page. `cases` replace the stored case files."""
    folder = store.root / "site"
    try:
        _claim(folder)
        with FileLock(folder / _LOCK):
            _refresh(folder, store, cases)
    except OSError as error:
        advice = "The results are safe. Fix the problem, then run `trtmatrix report`."
        raise HostError(f"Cannot write the report to {folder}: {error.strerror}", advice=advice) from None
    return folder / "index.html"


def _claim(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    names = {path.name for path in folder.iterdir()}
    # An archive of a CI job drops hidden files, so the schema file also identifies a trtmatrix site.
    if any(not name.startswith(".") for name in names) and names.isdisjoint({_STAMP, "compat.schema.json"}):
        raise InputError(f"{folder} holds files that trtmatrix did not write. Move them, or choose another --out.")
    (folder / _STAMP).touch()


def _refresh(folder: Path, store: Store, cases: Mapping[str, CaseFile]) -> None:
    runs = store.runs()
    catalog = load_catalog()
    known, choices = catalog_releases(catalog), release_choices(catalog)
    code = digest(rules_digest(), code_digest("report/*.py", "report/templates/*", "report/static/*", "knowledge/*.*"))
    stored = IndexedRuns(runs)
    fingerprint = digest(
        code,
        [stored.fingerprint(position) for position in range(len(runs)) if stored.numbers(position)],
        [night[0].id for night in nights(runs)[-1:]],  # A run with no results matters only if it starts a night.
        {name: file.model_dump_json() for name, file in cases.items()},
        known,
        choices,
        [(path.name, _version_of(path)) for path in contribution_files(store.root)],
    )
    stamp, draft = folder / _STAMP, folder / _DRAFT
    if stamp.read_bytes() == fingerprint.encode() and (folder / "index.html").exists():
        return
    from trtmatrix.report.pages import SiteSources, write_pages
    from trtmatrix.report.site_cache import SiteCache

    _remove(draft)
    try:
        sources = SiteSources(runs, cases, known, choices, load_contributions(store.root))
        write_pages(draft, sources, SiteCache(draft, folder, code))
        stamp.write_text("")  # If the swap is interrupted, the next call starts again.
        # Every page that may be added or removed is in a subfolder, which is replaced whole. Files that the user
        # keeps beside the site, such as a CNAME, stay.
        for path in sorted(draft.iterdir(), key=Path.is_file):
            if path.is_dir():
                _remove(folder / path.name)
            path.replace(folder / path.name)
        stamp.write_text(fingerprint)
    finally:
        _remove(draft)


def _version_of(path: Path) -> tuple[int, int]:
    stat = path.lstat()
    return stat.st_size, stat.st_mtime_ns


def _remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
