"""Writes the files that a command was asked for."""

from __future__ import annotations

import errno
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from trtmatrix.errors import HostError, InputError
from trtmatrix.formats.cells import rows
from trtmatrix.formats.csv_output import write_csv
from trtmatrix.formats.json_output import write_json
from trtmatrix.formats.junit import write_junit
from trtmatrix.formats.markdown import write_markdown
from trtmatrix.knowledge.changes import Change
from trtmatrix.knowledge.expectations import Judgement
from trtmatrix.store.records import Result


def write_files(
    results: Sequence[Result],
    judgements: Sequence[Judgement],
    changes: Sequence[Change],
    *,
    json: Path | None = None,
    junit: Path | None = None,
    markdown: Path | None = None,
    csv: Path | None = None,
) -> None:
    cells = rows(results, judgements, changes)
    write_each(
        (json, partial(write_json, cells=cells, changes=changes)),
        (junit, partial(write_junit, cells=cells)),
        (markdown, partial(write_markdown, cells=cells, changes=changes)),
        (csv, partial(write_csv, cells=cells)),
    )


def write_each(*writers: tuple[Path | None, Callable[[Path], None]]) -> None:
    """Write each file that has a path. If one file cannot be written, the others still are."""
    problems, is_full = [], False
    for path, write in writers:
        try:
            if path:
                write(path)
        except OSError as error:
            problems.append(f"Cannot write {path}: {error.strerror}.")
            is_full |= error.errno in (errno.ENOSPC, errno.EDQUOT)
    if is_full:
        raise HostError(" ".join(problems), advice="Free some space. The results are safe in the store.")
    if problems:
        raise InputError(" ".join(problems))
