"""A model must run at the sizes that it declares, and at those that its user asks for."""

import numpy as np
import pytest

from fake_tensorrt import Fault
from support import networks
from support.fakes import add_targets

WARNING = "Profile kMAX values are not self-consistent. reshape would change volume"


@pytest.fixture
def check(project):
    add_targets(project, trt=("10.8.0.43", {"Reshape": Fault("warn", message=WARNING)}))
    for name, shape, fixed in (("batch", "batch,6", [1, 6]), ("width", "2,width", [2, 224])):
        text = f"g (float[{shape}] x) => (float[a,b] y) {{ [flatten] r = Reshape(x, to)  y = Relu(r) }}"
        networks.write(project.folder / f"{name}.onnx", text, to=np.int64(fixed))
    return lambda *arguments: project.with_json("check", *arguments, "--target", "trt")


def test_a_fixed_batch_fails_and_another_fixed_axis_gets_a_warning(check):
    done = check("batch.onnx", "width.onnx")
    batch, width = done.cell(case="batch"), done.cell(case="width")
    assert (done.code, batch["outcome"], batch["blame"], width["outcome"]) == (1, "fail", "model", "pass"), done.text
    assert "node 'flatten'" in batch["message"]
    assert any("node 'flatten'" in note for note in width["export"]["verdict"]["notes"])
    assert f"TensorRT warns: {WARNING}" in done.text


def test_a_size_that_was_asked_for_must_work(check):
    done = check("width.onnx", "--min-shapes", "x:2x224", "--opt-shapes", "x:2x224", "--max-shapes", "x:2x448")
    assert (done.code, done.cell()["blame"]) == (1, "model"), done.text
    assert "2x448" in done.cell()["message"] and "node 'flatten'" in done.cell()["message"]
    assert check("batch.onnx", "--shapes", "x:1x6").code == 0


def test_a_shape_tensor_with_no_suitable_values_is_skipped_with_advice(project):
    text = "g (float[74] x, int64[2] shape) => (float[a,b] y) { r = Reshape(x, shape)  y = MatMul(r, w) }"
    networks.write(project.folder / "m.onnx", text, w=np.ones((37, 2), np.float32))
    done = project.with_json("check", "m.onnx", "--target", "rtx-1.7", "--require", "build")
    assert (done.code, done.cell()["outcome"], "--inputs" in done.text) == (3, "skipped", True), done.text
