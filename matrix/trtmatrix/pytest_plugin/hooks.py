"""The pytest plugin: ``pytest cases/`` runs each cell as a test.

pytest loads this wherever trtmatrix is installed. So it imports nothing more until it meets a case, takes only cases
that were asked for by path, and keeps its options under a prefix of its own.
"""

from __future__ import annotations

from pathlib import Path

import pytest

#: The attribute of a report whose cell went well as far as it got, with its numbers unchecked: "built" or "ran".
UNCHECKED = "trtmatrix_unchecked"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("trtmatrix", "the cells of trtmatrix cases, as in `pytest cases/`").addoption
    add("--trtmatrix-profile", default="local", metavar="NAME", help="Gives the exporters and targets not named.")
    add("--trtmatrix-exporter", action="append", metavar="NAME", help="A name or glob. May be repeated.")
    add("--trtmatrix-target", action="append", metavar="NAME", help="A name or glob. May be repeated.")
    add("--trtmatrix-opset", action="append", type=int, metavar="N", help="Export at these opsets instead.")
    add("--trtmatrix-require", metavar="STAGE", help="Fail if this host cannot reach that stage.")
    add("--trtmatrix-jobs", type=int, metavar="N", help="Cells at once. Default: by cores and memory.")
    add("--trtmatrix-fresh", action="store_true", help="Reuse no result of a finished run.")
    add("--trtmatrix-out", type=Path, metavar="DIR", help="The folder for results. Default: in pytest's cache.")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name != "case.toml" or not _is_asked_for(file_path, parent.config):
        return None
    from trtmatrix.pytest_plugin.items import CaseCollector

    return CaseCollector.from_parent(parent, path=file_path)


def pytest_report_teststatus(report: pytest.TestReport) -> tuple[str, str, str] | None:
    """Count such cells under their own word. To other tools, JUnit among them, they are skips and never passes."""
    word = getattr(report, UNCHECKED, None)
    return (word, word[0], word.upper()) if word else None


def _is_asked_for(file: Path, config: pytest.Config) -> bool:
    """A bare `pytest` must not start installing TensorRT, nor take another tool's ``case.toml`` for ours."""
    root = file.parent.parent
    asked = ((config.invocation_params.dir / argument.partition("::")[0]).resolve() for argument in config.args)
    if root.name != "cases" or not any(path.is_relative_to(root.resolve()) for path in asked):
        return False
    return any(not path.name.startswith(("test_", "conftest")) for path in file.parent.glob("*.py"))
