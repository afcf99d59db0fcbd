import codecs
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fake_tensorrt
from trtmatrix.config.case import CaseFile, Expectation
from trtmatrix.config.toml_reader import read_toml
from trtmatrix.knowledge.expectations import Status, applies, judge
from trtmatrix.store.records import ExportInfo, Observed, Result
from trtmatrix.store.store import Store
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.workflows.record.case_editor import add_expectations
from trtmatrix.workflows.record.expectations import message_pattern, record

CASE = CaseFile(title="c", variants={"other": {}})
PASSED = Attempt(outcome="pass", stage="compare")
BUILT = Attempt(outcome="built", stage="build")
REJECTED = Attempt(outcome="fail", stage="parse", message="Plugin not found (is it there?)")
WRONG = Attempt(outcome="fail", stage="compare", message="is wrong", silent=True, error=0.26)
CRASHED = Attempt(outcome="crash", stage="build", message="killed by SIGSEGV", signal="SIGSEGV")
HUNG = Attempt(outcome="timeout", stage="build", message="no answer within 3 s")
EXPORTED = Attempt(outcome="pass", stage="verify")
MISEXPORTED = WRONG.model_copy(update={"stage": EXPORTED.stage})


def cell(attempt, version="10.1.0", *, torch="2.4.1+cpu", mode="torchscript", opset=13, export=EXPORTED, **more):
    return Result(
        case="c",
        target=version,
        opset=opset,
        exporter=f"torch-{torch}-{mode}",
        observed=Observed(product="tensorrt", version=version),
        export=ExportInfo(verdict=export, versions={"torch": torch}, mode=mode, opset=opset),
        attempts=(attempt,),
        **more,
    )


def added(*cells, known=()):
    recording = record(CASE, cells, {"tensorrt": known})
    assert not recording.left
    return [each.model_dump(exclude_unset=True) for each in recording.added]


@pytest.mark.parametrize(
    ("failing", "known", "ranges"),
    [
        (["10.1.0", "10.2.0", "10.3.1"], [(10, 2)], [">=10.1.0,<=10.3.1"]),
        (["10.1.0", "10.3.0"], [], ["10.1.0", "10.3.0"]),
        (["8.5.1.7", "8.5.3.1"], [], ["8.5.1.7", "8.5.3.1"]),
        (["8.5.2.2", "8.6.0"], [(8, 5, 3, 1)], ["8.5.2.2", "8.6.0"]),
        (["8.6.1", "10.0.1"], [], ["8.6.1", "10.0.1"]),
        (["10.10.0", "10.9.0"], [], [">=10.9.0,<=10.10.0"]),
    ],
)
def test_a_range_spans_only_releases_that_were_seen_to_fail(failing, known, ranges):
    assert [each["versions"] for each in added(*(cell(REJECTED, v) for v in failing), known=known)] == ranges


def test_a_key_is_added_only_to_leave_out_a_cell_that_works():
    assert "mode" not in added(cell(REJECTED), cell(REJECTED, mode="dynamo"))[0]
    assert added(cell(PASSED), cell(REJECTED, mode="dynamo"))[0]["mode"] == "dynamo"
    assert added(cell(PASSED), cell(REJECTED, gpu="A[1]"))[0]["gpu"] == "A[[]1]"
    assert "gpu" not in added(cell(BUILT), cell(WRONG, gpu="H100"))[0]


def test_a_sweep_is_recorded_for_its_own_opsets():
    assert [each["opsets"] for each in added(*(cell(REJECTED, opset=n) for n in (16, 17, 19)))] == [">=16,<=17", "19"]


def test_each_side_is_recorded_once():
    first, second = added(cell(CRASHED, export=MISEXPORTED), cell(PASSED, "10.5.0", export=MISEXPORTED))
    assert (first["product"], first["versions"], first["error"]) == ("torch", "2.4.1", (0.13, 0.52))
    assert (second["product"], second["outcome"], second["message"]) == ("tensorrt", "crash", "SIGSEGV")


def test_the_stock_release_is_not_blamed_for_other_settings():
    recording = record(CASE, [cell(REJECTED, settings={"optimization_level": 0})], {})
    assert not recording.added
    assert "variant's `settings`" in recording.left[0][1]


PLACES = st.fixed_dictionaries(
    {
        "version": st.sampled_from(["10.1.0", "10.2.0", "10.3.0", "10.5.0"]),
        "torch": st.sampled_from(["2.4.1", "2.5.0"]),
        "mode": st.sampled_from(["torchscript", "dynamo"]),
        "opset": st.sampled_from([13, 14]),
        "variant": st.sampled_from(["default", "other"]),
        "gpu": st.sampled_from([None, "H100"]),
    }
)
VERDICTS = st.sampled_from([PASSED, BUILT, REJECTED, REJECTED, WRONG, CRASHED, HUNG])


@given(st.lists(st.tuples(VERDICTS, PLACES), max_size=25, unique_by=lambda each: str(sorted(each[1].items()))))
def test_afterwards_every_cell_is_expected_and_no_untested_release_is(drawn):
    cells = [cell(attempt, **place) for attempt, place in drawn]
    expect = record(CASE, cells, {}).added
    for each in cells:
        assert judge(each, expect).status is (Status.KNOWN_FAILURE if each.outcome.is_failure else Status.EXPECTED)
    for attempt, place in drawn:
        for version in ("10.0.0", "10.4.0", "11.0.0"):
            assert not any(applies(one, cell(attempt, **place | {"version": version})) for one in expect)
    assert not record(CASE.model_copy(update={"expect": tuple(expect)}), cells, {}).added


def test_a_pattern_outlives_line_numbers_and_node_names_but_not_the_cause():
    text = "[opt.cpp::costs::{}] Error Code 10: Could not find any implementation for node {{ForeignNode[/{}]}}."
    pattern = message_pattern(REJECTED.model_copy(update={"message": text.format(37, "a/Add")}))
    assert re.search(pattern, text.format(4012, "b/Mul_3"))
    assert not re.search(pattern, "Error Code 10: Could not allocate memory")


@given(message=st.text(max_size=60))
def test_any_message_is_matched_after_writing_and_reading(tmp_path_factory, message):
    path = tmp_path_factory.mktemp("case") / "case.toml"
    path.write_text("title = 'c'")
    failed = cell(REJECTED.model_copy(update={"message": message}))
    add_expectations(path, record(CASE, [failed], {}).added)
    assert judge(failed, CaseFile(**read_toml(path)).expect).status is Status.KNOWN_FAILURE


KNOWN = Expectation(product="tensorrt", stage="parse", message=r"a\.b", evidence="measured")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "codec"), [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_BE, "utf-16-be")]
)
@pytest.mark.parametrize("body", ["torch = 2.10\n[variants.a]\nopset = 9", "torch = 2.10\nexpect = [\n]\n"])
def test_comments_encoding_line_ends_and_mode_are_kept(tmp_path, mark, codec, line_end, body):
    path = tmp_path / "case.toml"
    path.write_bytes(mark + f"# Größe\ntitle   = 'c' # why\n{body}# last".replace("\n", line_end).encode(codec))
    path.chmod(0o640)
    add_expectations(path, [KNOWN])
    data = path.read_bytes()
    assert data.startswith(mark + f"# Größe{line_end}title   = 'c' # why{line_end}torch = 2.10".encode(codec))
    assert set(re.findall(r"\r?\n", data.decode(codec))) == {line_end}
    assert "# last" in data.decode(codec)
    assert (CaseFile(**read_toml(path)).expect, path.stat().st_mode & 0o777) == ((KNOWN,), 0o640)


def test_after_record_the_same_run_passes(project, tmp_path):
    faults = {"Sigmoid": "wrong", "Tanh": "segfault", "Abs": "reject"}
    python = fake_tensorrt.make(tmp_path / "trt", "10.8.0.43", faults)
    project.variables |= fake_tensorrt.gpu_variables(tmp_path)
    for operator in (*faults, "Relu"):
        project.graph_case(f"own-{operator}", f"y = {operator}(x)")
    run = ("--case", "own-*", "--target", f"python:{python}", "--jobs", "1", "--fresh")

    def files():
        return {path.parent.name: path.read_text() for path in project.folder.glob("cases/*/case.toml")}

    assert project.run(*run).code == 1
    before = files()
    assert "Would add" in project.command("record", "--dry-run").text
    assert files() == before
    assert project.command("record").code == 0
    after = files()
    assert {name for name in after if after[name] != before[name]} == {f"own-{operator}" for operator in faults}
    assert project.run(*run).code == 0
    assert "Nothing to record" in project.command("record").text

    fake_tensorrt.set_faults(python, {})
    assert project.run(*run).code == 1
    finished = project.command("record", "--case", "own-Abs")
    assert (finished.code, files()) == (1, after)
    assert "works where a failure is expected" in finished.text


def test_a_shipped_case_and_an_empty_store_are_refused(project):
    finished = project.command("record")
    assert (finished.code, "Run `trtmatrix run` first" in finished.text) == (2, True)
    writer = Store(project.folder / "reports").begin()
    writer.add(cell(HUNG).model_copy(update={"case": "gelu"}))
    writer.finish()
    finished = project.command("record")
    assert (finished.code, "gelu comes with trtmatrix" in finished.text) == (2, True)
