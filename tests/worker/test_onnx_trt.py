"""onnx2trt and onnx_tensorrt.backend."""

import numpy as np
import pytest

import fake_tensorrt
from fake_tensorrt import Fault
from worker.frontend_checks import BATCHES, DYNAMIC, NEG, X
from worker.worker_client import Target


@pytest.fixture(scope="module", params=["onnx2trt", "onnx-tensorrt"])
def started(request, tmp_path_factory):
    with Target(
        fake_tensorrt.make(tmp_path_factory.mktemp("trt"), "7.2.3.4", tools=[request.param]), request.param
    ) as target:
        yield target


@pytest.fixture
def target(started):
    fake_tensorrt.set_faults(started.python, {})
    return started


def test_correct_and_wrong_numbers_come_through(target):
    np.testing.assert_array_equal(target.run(NEG, X).output("y"), -X["x"])
    fake_tensorrt.set_faults(target.python, {"Neg": "wrong"})
    assert target.run(NEG, X).output("y")[1] == 3


@pytest.mark.parametrize("stage", ["parse", "build"])
def test_a_rejection_has_its_stage_and_cause(target, stage):
    fake_tensorrt.set_faults(target.python, {"Neg": Fault("reject", stage, message="no such luck")})
    cell = target.run(NEG, X)
    assert cell.rejection
    assert (cell.response.stage, cell.cause) == (stage, "no such luck")


def test_dynamic_shapes_are_run_or_unsupported_and_never_a_failure(target):
    cell = target.run(DYNAMIC, *BATCHES)
    if target.frontend == "onnx2trt":
        assert "no way to give the range" in cell.skip_reason
    else:
        assert [each["y"].shape for each in cell.outputs] == [(2, 2), (5, 2), (1, 2)]


@pytest.mark.parametrize(
    "change", [{"precision": "int8"}, {"precision": "tf32"}, {"settings": {"optimization_level": 1}}]
)
def test_what_it_has_no_switch_for_is_unsupported(target, change):
    assert " has no s" in target.run(NEG, X, **change).skip_reason


def test_onnx2trt_builds_without_tf32_and_passes_a_crash_on(tmp_path):
    python = fake_tensorrt.make(tmp_path, "8.2.5.1", {"Neg": "segfault"}, tools=["onnx2trt"])
    with Target(python, "onnx2trt") as target:
        response = target.run(NEG, X).response
    assert (response.signal, response.stage) == ("SIGSEGV", "build")
    assert fake_tensorrt.events(python)[0]["tf32_override"] == "0"
