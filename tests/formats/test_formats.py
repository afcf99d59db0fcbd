import csv
import io
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from support.fake_results import attempt, cell, timed
from trtmatrix.cli.run_output import print_changes
from trtmatrix.config.case import Expectation
from trtmatrix.errors import InputError
from trtmatrix.formats.files import write_files
from trtmatrix.knowledge.changes import changes
from trtmatrix.knowledge.expectations import judge
from trtmatrix.workflows.diff import read_cells

KNOWN = Expectation(product="tensorrt", stage="parse", message="no importer", evidence="reported")
PIECES = [
    "<b>",
    "</failure>",
    "]]>",
    "&",
    "`",
    "``",
    "|",
    "\\",
    "[x](y)",
    "*",
    "\n",
    "\r",
    "\0",
    "\x1b[1m",
    "=",
    '"',
    " ",
]
awkward_text = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), min_size=1, max_size=6).map("".join)


def written(folder, kind, results, before=(), known=()):
    judgements = [judge(result, [KNOWN] if result.case in known else []) for result in results]
    write_files(results, judgements, changes(before, results), **{kind: folder / kind})
    return folder / kind


def test_junit_keeps_failures_errors_and_passes_apart(tmp_path):
    results = [
        cell("pass", case="good"),
        cell("built", case="unrun"),
        cell(attempt("fail build no kernel", log="the log"), case="bad"),
        cell("fail parse no importer", case="known"),
        cell("pass", case="fixed"),
        cell(attempt("error", message="disk full", advice="Free some space."), case="host", target="other"),
        cell("error", export="fail verify wrong", case="hidden-host", target="other", suite="onnx"),
        cell("skipped", case="absent", target="other"),
        cell("fail parse", case="always-bad", suite="onnx"),
        cell("fail parse", case="newly-bad", suite="onnx"),
    ]
    before = [cell("pass", case="newly-bad"), cell("pass", case="host", target="other")]
    root = ElementTree.parse(written(tmp_path, "junit", results, before, known=["known", "fixed"])).getroot()
    verdicts = {
        case.get("name").split()[0]: [(child.tag, child.get("type")) for child in case if child.tag != "system-out"]
        for case in root.iter("testcase")
    }
    assert verdicts == {
        "good": [],
        "unrun": [("skipped", "built")],
        "bad": [("failure", "unexpected-failure")],
        "known": [("skipped", "known-failure")],
        "fixed": [("failure", "unexpected-pass")],
        "host": [("error", "host")],
        "hidden-host": [("error", "host")],
        "absent": [("skipped", "skipped")],
        "always-bad": [("skipped", "known-failure")],
        "newly-bad": [("failure", "regressed")],
    }
    totals = [[each.get(key) for key in ("tests", "failures", "errors", "skipped")] for each in (root, *root)]
    assert totals == [["10", "3", "2", "4"], ["7", "3", "0", "3"], ["3", "0", "2", "1"]]
    assert "the log" in root.find(".//failure").text
    assert "Free some space." in root.find(".//error").text


def test_markdown_opens_on_what_changed(tmp_path):
    results = [
        cell("fail build no kernel"),
        cell(attempt("error", message="disk full"), case="host"),
        timed(1.0, case="net", target="old", version="10.0"),
        timed(1.5, case="net", target="new", version="10.1"),
    ]
    text = written(tmp_path, "markdown", results, [cell("pass"), *results[1:]]).read_text()
    assert "**1 regressed.** Cells: 4. Unexpected: 1. Untested because of host errors: 1." in text
    assert "## Regressed\n\n- fail at build: `no kernel`\n  - `pool (fp32) on trt`: pass -> fail at build" in text
    assert "## Host errors\n\n- `disk full`" in text
    assert "1 ms -> 1.5 ms (+50%)" in text


def test_markdown_of_a_huge_run_fits_a_job_summary(tmp_path):
    results = [cell(f"fail build {'x' * (n % 400)} {'y' * 2000}", case=f"case-{n}") for n in range(2000)]
    text = written(tmp_path, "markdown", results).read_text()
    assert len(text) < 100_000
    assert "- and 380 more causes, in 1900 cells" in text


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "\r=1"])
def test_csv_holds_no_formula(tmp_path, text):
    with written(
        tmp_path, "csv", [cell(attempt("fail compare", message=text, error=0.25), case=text)]
    ).open() as stream:
        (row,) = csv.DictReader(stream)
    assert row["case"][0] == row["message"][0] == "'"
    assert (row["outcome"], row["error"], row["change"], row["flaky"]) == ("fail", "0.25", "new", "false")


@given(awkward_text)
def test_any_text_stays_text(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    results = [cell(attempt("fail parse", message=text, log=text), case=text, target=text)]
    before = [cell("fail parse something else", case=text, target=text)]

    root = ElementTree.parse(written(folder, "junit", results, before)).getroot()
    assert [each.tag for each in root.iter()] == ["testsuites", "testsuite", "testcase", "failure", "system-out"]

    tokens = MarkdownIt("commonmark").enable("table").parse(written(folder, "markdown", results, before).read_text())
    inline = {child.type for token in tokens for child in token.children or ()}
    assert inline == {"text", "code_inline", "strong_open", "strong_close"}
    assert [token.content for token in tokens if token.type == "inline"][-1] == "1"

    with written(folder, "csv", results).open(newline="") as stream:
        assert [row["outcome"] for row in csv.DictReader(stream)] == ["fail"]

    ((read, judgement),) = read_cells(written(folder, "json", results))
    assert (read.cell, read.message, read.verdict.log) == (results[0].cell, text, "")
    assert judgement.status == "unexpected-failure"


def test_one_unwritable_file_does_not_stop_the_others(tmp_path):
    with pytest.raises(InputError, match=r"Cannot write .*Is a directory"):
        write_files([], [], [], junit=tmp_path, csv=tmp_path / "cells.csv")
    assert (tmp_path / "cells.csv").read_text().startswith("case,")


def test_the_console_groups_causes_and_escapes_markup():
    before = [cell("pass", case=f"case-{n}") for n in range(8)]
    after = [cell("fail build [/bold] \x1b[2Jno kernel", case=f"case-{n}") for n in range(8)] + [cell("pass")]
    console = Console(file=io.StringIO())
    print_changes(console, changes(before, after))
    lines = console.file.getvalue().splitlines()
    assert lines[:2] == ["Changes: 8 regressed, 1 new.", "regressed  fail at build: [/bold] no kernel"]
    assert lines[-2:] == ["    case-4 (fp32) on trt: pass -> fail at build", "    and 3 more"]
