"""A hunt finds a fault that is planted in the fake TensorRT, reduces it, and reports it once."""

import json
import subprocess

import onnx
import pytest

from fake_tensorrt import Fault
from trtmatrix.enums import Outcome, Stage
from trtmatrix.verdict.attempt import Attempt, OutputFigures
from trtmatrix.workflows.hunt.records import Cause, names_a_limit
from trtmatrix.workflows.hunt.trials import is_clear_failure


def hunt(fake_gpu, *more, graphs=40, out="found"):
    return fake_gpu.project.with_json("hunt", "--target", "trt", "--seed", 3, "--graphs", graphs, "--out", out, *more)


def operators_of(fake_gpu, finding):
    return [node.op_type for node in onnx.load(fake_gpu.project.folder / finding["model"]).graph.node]


def test_a_planted_fault_is_found_reduced_and_reported_once(fake_gpu):
    fake_gpu.install({"Conv": Fault("wrong-node", amount=0.5)})
    done = hunt(fake_gpu, "--jobs", 2)
    [finding] = done.document["findings"]
    assert done.code == 1, done.text
    assert (finding["target"], finding["outcome"], finding["stage"]) == ("trt", "fail", "compare")
    assert operators_of(fake_gpu, finding) == ["Conv"]
    assert done.document["counts"]["duplicate"] >= 1
    conv = onnx.load(fake_gpu.project.folder / finding["model"]).graph
    assert max(axis.dim_value for axis in conv.input[0].type.tensor_type.shape.dim) <= 7
    assert [each.name for each in conv.node[0].attribute] == []

    # Nothing of the other graphs is left.
    assert [path.name for path in (fake_gpu.cache / "exports").iterdir()] == []

    script = fake_gpu.project.folder / finding["reproducer"] / "repro.py"
    reproduced = subprocess.run([fake_gpu.python, script], capture_output=True, text=True, check=False)
    assert (reproduced.returncode, "FAILED at compare" in reproduced.stdout) == (1, True)

    again = hunt(fake_gpu, graphs=10)
    assert (again.code, again.document["findings"], again.document["graphs"]) == (0, [], [40, 50])

    # As a case of the corpus it fails as expected, and then a new hunt knows it.
    (fake_gpu.project.folder / "found/cases").rename(fake_gpu.project.folder / "cases")
    cell = fake_gpu.project.run("--case", finding["name"], "--target", "trt").cell()
    assert (cell["outcome"], cell["status"]) == ("fail", "known-failure")
    known = hunt(fake_gpu, graphs=finding["number"] + 1, out="other")
    assert (known.code, known.document["counts"]["known"]) == (0, 1)


def test_a_seed_gives_the_same_findings_with_other_jobs_and_after_a_break(fake_gpu):
    fake_gpu.install({"Slice": Fault("reject", "build"), "Pad": Fault("reject")})
    whole = hunt(fake_gpu, "--jobs", 3, graphs=24)
    parts = [hunt(fake_gpu, "--jobs", 1, graphs=count, out="parts").document["findings"] for count in (5, 19)]
    [finding] = whole.document["findings"]
    assert operators_of(fake_gpu, finding) == ["Slice"]
    assert [(each["name"], each["number"]) for part in parts for each in part] == [(finding["name"], finding["number"])]
    assert [each["operator"] for each in whole.document["limits"]] == ["Pad"]


def test_a_failure_that_a_new_worker_does_not_repeat_is_no_finding(fake_gpu):
    fake_gpu.install({"AveragePool": Fault("wrong", when="once")})
    done = hunt(fake_gpu, "--jobs", 1, graphs=6)
    assert (done.code, done.document["findings"]) == (0, [])
    assert done.document["counts"].get("unconfirmed") == 1, done.text


def test_a_host_that_cannot_run_the_target_gives_3(project):
    done = project.with_json("hunt", "--target", "trt-8.6.0", "--graphs", 1)
    assert (done.code, done.document["findings"]) == (3, [])
    assert "trt-8.6.0 cannot be used" in done.text


@pytest.mark.parametrize(("text", "cause"), [("{", "is damaged"), (json.dumps({"format": 2}), "newer trtmatrix")])
def test_a_state_that_cannot_be_read_is_named_and_kept(project, text, cause):
    state = project.write("found/hunt.json", text)
    done = project.command("hunt", "--target", "rtx-1.7", "--out", "found")
    assert (done.code, cause in done.text, state.read_text()) == (2, True, text)


def test_a_real_release_is_hunted_without_a_gpu(project):
    done = project.with_json("hunt", "--target", "rtx-1.7", "--graphs", 8)
    assert done.document["counts"]["worked"] >= 4
    assert "wrong numbers were not looked for" in done.text


def refusal(message, stage=Stage.PARSE):
    return Attempt(outcome=Outcome.FAIL, stage=stage, message=message)


def test_only_a_refusal_that_names_a_limit_is_one():
    assert names_a_limit(refusal("This version of TensorRT does not support dilations other than 1."))
    assert names_a_limit(refusal("at least 2 dimensions are required for input."))
    assert not names_a_limit(refusal("Error Code 2: Internal Error (Depth must be a build time constant)"))
    assert not names_a_limit(refusal("broadcast dimensions are not conformable"))
    assert not names_a_limit(refusal("this is not supported", Stage.RUN))


def test_a_message_that_fits_any_operator_does_not_make_a_duplicate():
    specific, general = refusal("CHECK(bb) failed at 12"), refusal("Could not find any implementation for node x")
    assert Cause.of(specific, ("Pad",)).explains(Cause.of(refusal("CHECK(bb) failed at 7"), ("Conv",)))
    assert not Cause.of(general, ("Pad",)).explains(Cause.of(general, ("Conv",)))
    assert Cause.of(general, ("Pad",)).explains(Cause.of(general, ("Conv", "Pad")))


@pytest.mark.parametrize(("used", "is_clear"), [(1.5, False), (40, True), (None, True)])
def test_numbers_that_barely_exceed_their_allowance_are_no_finding(used, is_clear):
    output = OutputFigures(name="y", outcome="fail", allowance_used=used)
    verdict = Attempt(outcome=Outcome.FAIL, stage=Stage.COMPARE, silent=True, outputs=(output,))
    assert is_clear_failure(verdict) is is_clear
