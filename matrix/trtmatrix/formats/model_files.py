"""Writes the files that `check` and `upgrade` were asked for."""

from __future__ import annotations

from pathlib import Path

from trtmatrix.files import write_atomically
from trtmatrix.formats.files import write_each
from trtmatrix.formats.model_json import check_json, upgrade_json
from trtmatrix.formats.model_junit import check_junit, upgrade_junit
from trtmatrix.formats.model_markdown import check_markdown, upgrade_markdown
from trtmatrix.workflows.check import CheckResult
from trtmatrix.workflows.upgrade import UpgradeResult


def write_check_files(result: CheckResult, *, json: Path | None, junit: Path | None, markdown: Path | None) -> None:
    write_each(
        (json, lambda path: write_atomically(path, check_json(result))),
        (junit, lambda path: write_atomically(path, check_junit(result))),
        (markdown, lambda path: write_atomically(path, check_markdown(result))),
    )


def write_upgrade_files(result: UpgradeResult, *, json: Path | None, junit: Path | None, markdown: Path | None) -> None:
    write_each(
        (json, lambda path: write_atomically(path, upgrade_json(result))),
        (junit, lambda path: write_atomically(path, upgrade_junit(result))),
        (markdown, lambda path: write_atomically(path, upgrade_markdown(result))),
    )
