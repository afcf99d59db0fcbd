"""Writing the site: when it is rewritten, which files it keeps, and the data that it publishes."""

import json
import shlex
import tomllib
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import fake_results
from support.fake_store import CASES, TACTICS_OFF, add_run, attempt, result, sample_store, suite_result, wrong
from trtmatrix import load_results
from trtmatrix.config.case import CaseFile
from trtmatrix.errors import InputError
from trtmatrix.logs import PART_LIMIT, printable
from trtmatrix.report.addresses import file_name
from trtmatrix.report.cell_data import rerun_command
from trtmatrix.report.site import write_site
from trtmatrix.store.store import Store

PASS, FAIL, ERROR = attempt(), attempt("fail", "build", "No kernel"), attempt("error", None, "Disk full")


def night(store, day, *results, hour=2):
    return add_run(store, f"2026-03-{day:02}T{hour:02}:00:00Z", results)


def latest_changes(store):
    return write_site(store, {}).read_text().partition("What changed")[2].partition("The matrix")[0]


def test_only_a_change_of_results_or_cases_writes_it_again(tmp_path):
    store = sample_store(tmp_path)
    index = write_site(store, CASES)
    index.write_text("untouched")
    add_run(store, store.runs()[-1].header.started.replace(":00Z", ":01Z"), [])
    assert write_site(store, CASES).read_text() == "untouched"

    renamed = CASES | {"resnet": CASES["resnet"].model_copy(update={"title": "Renamed"})}
    assert "Renamed" in write_site(store, renamed).read_text()
    run = store.begin()
    for name in ("first", "second"):  # A run that is still going on counts too.
        run.add(result(name, "rtx-1.7", PASS))
        assert f"cases/{name}.html" in write_site(store, renamed).read_text()
    run.finish()


def test_stale_pages_go_and_the_users_files_stay(tmp_path):
    store = night(night(Store(tmp_path), 1, result("old", "rtx-1.7", PASS)), 2, result("new", "rtx-1.7", PASS))
    folder = write_site(store, {}).parent
    (folder / "CNAME").write_text("example.org")
    store.runs()[0].path.unlink()
    write_site(store, {})
    assert [path.name for path in (folder / "cases").iterdir()] == ["new.html"]
    assert (folder / "CNAME").exists()


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        write_site(sample_store(tmp_path), {})
    assert (tmp_path / "site/index.html").read_text() == "mine"


def test_a_damaged_run_leaves_the_old_site(tmp_path):
    store = sample_store(tmp_path)
    before = write_site(store, {}).read_text()
    run = store.begin()
    run.add(result("a", "rtx-1.7", PASS))
    with store.runs()[-1].path.open("a") as stream:
        stream.write('{"cell":{"case":7}}\n')
    with pytest.raises(InputError, match="damaged"):
        write_site(store, {})
    run.finish()
    assert (tmp_path / "site/index.html").read_text() == before
    assert not (tmp_path / "site/.draft").exists()


def test_runs_may_write_it_at_once(tmp_path):
    def finish(number):
        return write_site(night(Store(tmp_path), number, result(f"case-{number}", "rtx-1.7", PASS)), {})

    with ThreadPoolExecutor(4) as pool:
        (index,) = set(pool.map(finish, range(1, 5)))
    assert len(list((index.parent / "cases").iterdir())) == 4


def test_an_empty_store_has_a_site(tmp_path):
    assert "No case has a result yet" in write_site(Store(tmp_path), CASES).read_text()


def test_each_cell_is_compared_with_its_last_conclusive_result(tmp_path):
    store = night(Store(tmp_path), 1, result("a", "trt-8.6.0", PASS))
    night(store, 2, result("a", "trt-8.6.0", ERROR))
    night(store, 3, result("a", "trt-8.6.0", FAIL))
    night(store, 3, result("b", "rtx-1.7", PASS), hour=5)  # Another host reports later that night.
    assert "Regressed" in latest_changes(store)
    night(store, 3, result("a", "trt-8.6.0", FAIL), hour=9)  # Someone confirms it.
    assert "Regressed" in latest_changes(store)
    night(store, 4, result("a", "trt-8.6.0", FAIL))
    night(store, 5, result("a", "trt-8.6.0", FAIL))
    assert "No changes." in latest_changes(store)
    assert "Regressed" in (tmp_path / "site/changes.html").read_text()


@pytest.mark.parametrize("megabytes", [5, pytest.param(500, marks=pytest.mark.slow)])
def test_an_unclipped_log_keeps_its_head_tail_and_errors(tmp_path, megabytes):
    filler = "[I] nothing to note\n" * 25_000 * megabytes
    log = f"the head\n{filler}[E] the cause\n{filler}the tail\n"
    write_site(night(Store(tmp_path), 1, result("a", "rtx-1.7", attempt("fail", "build", "x" * 10**6, log=log))), {})
    published = (tmp_path / "site/data/logs-0.js").read_text()
    assert all(part in published for part in ("the head", "the cause", "the tail"))
    assert max(path.stat().st_size for path in (tmp_path / "site").rglob("*")) < 5 * PART_LIMIT


def test_compat_json_follows_its_schema(site):
    compat = json.loads((site / "compat.json").read_text())
    jsonschema.validate(compat, json.loads((site / "compat.schema.json").read_text()))
    case = compat["cases"]["layer-norm"]
    (measured,) = (each for each in case["ranges"] if (each["product"], each["variant"]) == ("tensorrt", "default"))
    assert measured["summary"] == "fails at parse on 8.5.1 to 8.5.3; passes on 8.6.0"
    assert measured["spans"][0]["versions"] == ["8.5.1.7", "8.5.2.2", "8.5.3.1"]
    assert [each["evidence"] for each in case["expectations"]] == ["measured", "reported"]
    assert [each["level"] for each in compat["operators"]["ScatterElements"]] == ["wrong", "wrong", "unsupported"]
    assert (site / case["page"]).exists()


@pytest.mark.parametrize(("opset", "remark"), [(13, "opset 13 passes"), (18, "constant inputs pass")])
def test_the_operator_table_says_which_variant_of_a_wrong_operator_passes(tmp_path, opset, remark):
    def variant_result(variant, verdict, opset):
        facts = {"triggers": ("Foo",), "opset": opset}
        return result("onnx/test_a", "trt-8.6.0", verdict, exporter=None, facts=facts, suite="onnx", variant=variant)

    write_site(
        night(Store(tmp_path), 1, variant_result("default", wrong(), 18), variant_result("realistic", PASS, opset)), {}
    )
    assert remark in (tmp_path / "site/operators.html").read_text()


@pytest.mark.parametrize(("target", "wrong_cases"), [("trt-8.6.0", ["uses-foo"]), ("trt-8.5.3", [])])
def test_an_operator_that_passes_its_tests_is_marked_where_a_case_is_silently_wrong(tmp_path, target, wrong_cases):
    facts = {"triggers": ("Foo",)}
    test = result("onnx/test_a", "trt-8.6.0", PASS, exporter=None, facts=facts, suite="onnx")
    write_site(night(Store(tmp_path), 1, test, result("uses-foo", target, wrong(), facts=facts)), {})
    site = tmp_path / "site"
    (found,) = json.loads((site / "compat.json").read_text())["operators"]["Foo"]
    assert (found["level"], found["wrong_cases"]) == ("supported", wrong_cases)
    assert ("wrong in a case" in (site / "operators.html").read_text()) == bool(wrong_cases)
    assert ("a case listed below gives wrong outputs" in (site / "operators/foo.html").read_text()) == bool(wrong_cases)


def test_the_data_frame_has_the_cells_of_compat_json(site):
    cells = json.loads((site / "compat.json").read_text())["cells"]
    frame = load_results(site.parent)
    assert list(frame.columns) == list(cells[0])
    corpus = frame[frame.suite.isna()]
    assert list(zip(corpus.case, corpus.column, corpus.outcome, strict=True)) == [
        (cell["case"], cell["column"], cell["outcome"]) for cell in cells
    ]
    assert frame.query("case == 'resnet' and target == 'trt-8.6.0'").latency_ms.tolist() == [1.5]
    history = load_results(site.parent, history=True).query("case == 'big-pool' and target == 'trt-8.6.0'")
    assert history.outcome.tolist() == ["crash", "pass"]
    with pytest.raises(InputError, match="no results"):
        load_results(site / "absent")


def test_the_report_command(project, tmp_path):
    refused = project.command("report")
    assert refused.code == 2
    assert "There are no results in reports" in refused.text
    sample_store(tmp_path / "out")
    assert str(tmp_path / "out/site/index.html") in project.command("report", "--out", tmp_path / "out").text


def test_the_rerun_command_of_a_real_result_makes_the_same_cell(project):
    project.graph_case("relu")
    project.run("--case", "relu", "--target", "rtx-1.7", "--opset", "17", "--setting", "optimization_level=0")
    store = Store(project.folder / "reports")
    (first,) = store.results()
    assert project.command(*shlex.split(rerun_command(first))[1:]).code == 0
    assert [(each.cell, each.reused) for each in store.results()] == [(first.cell, False)] * 2
    assert "1 cell compared with its previous result" in (store.root / "site/index.html").read_text()


def test_rerun_commands():
    settings = TACTICS_OFF | {"optimization_level": 0}
    words = shlex.split(rerun_command(result("a", "pip:tensorrt>=10", PASS, frontend="trtexec", settings=settings)))
    assert " ".join(words).startswith(
        "trtmatrix run --case a/default --exporter torch-2.11 --target pip:tensorrt>=10 --opset 13 --frontend trtexec"
    )
    assert tomllib.loads("\n".join(word for word in words[12:] if "=" in word)) == settings
    assert rerun_command(suite_result("test_abs", "Abs", "rtx-1.7", PASS, variant="realistic")) == (
        "trtmatrix run --case onnx/test_abs/realistic --suite onnx --target rtx-1.7 --fresh"
    )


@given(st.text(min_size=1))
def test_any_name_is_one_word_of_a_command_and_one_safe_file(name):
    assert shlex.split(rerun_command(result("a", "rtx-1.7", PASS).model_copy(update={"target": name})))[7] == printable(
        name
    )
    assert set(file_name(name)) <= set("abcdefghijklmnopqrstuvwxyz0123456789_.-~")
    assert not file_name(name).startswith(".")
    assert name == name.swapcase() or file_name(name) != file_name(name.swapcase())


@pytest.mark.parametrize(("stage", "varies"), [("parse", True), ("run", False), ("compare", False)])
def test_a_failure_varies_only_against_a_result_that_passed_its_stage(tmp_path, stage, varies):
    results = [fake_results.cell(f"fail {stage} no kernel", gpu="Some GPU"), fake_results.cell("built")]
    fake_results.add_run(tmp_path, "run1", results)
    known = {"product": "tensorrt", "stage": stage, "message": "no kernel", "evidence": "measured", "gpu": "Some GPU"}
    page = write_site(Store(tmp_path), {"pool": CaseFile(title="Pool", expect=[known])}).read_text()
    assert ("<em>varies</em>" in page) == varies
