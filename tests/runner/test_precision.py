"""An engine is judged by the precision that it really computes in."""

import numpy as np
import pytest

import fake_tensorrt
from support import networks
from support.fakes import add_targets

W = np.random.default_rng(0).standard_normal((16, 16), np.float32)


def outcomes(done):
    return {cell["case"]: (cell["outcome"], cell["attempts"][0]["reason"]) for cell in done.cells}


def test_tf32_is_measured_and_true_fp32_is_a_column_of_its_own(project):
    add_targets(project, honest=("10.8.0.43", {}), eager=("10.9.0.34", {"*": "tf32"}))
    networks.simple(project.folder / "m.onnx", "y = MatMul(x, w)", w=W)
    done = project.with_json("check", "m.onnx", "--target", "honest", "--target", "eager")
    assert done.code == 0, done.text
    assert {cell["target"]: cell["attempts"][0]["precision_built"] for cell in done.cells} == {
        "honest": "fp32",
        "eager": "tf32",
    }
    assert "correct in TF32: eager" in done.text

    cell = project.with_json("check", "m.onnx", "--target", "eager", "--setting", "true_fp32=true").cell()
    assert (cell["outcome"], cell["observed"]["uses_tf32"], cell["settings"]) == ("pass", False, {"true_fp32": True})


def test_a_gpu_without_tf32_is_not_said_to_use_it(project):
    add_targets(project, trt=("10.8.0.43", {}))
    project.variables |= fake_tensorrt.gpu_variables(project.folder.parent, [fake_tensorrt.Gpu("Turing", "7.5")])
    networks.simple(project.folder / "m.onnx")
    cell = project.with_json("check", "m.onnx", "--target", "trt", "--precision", "tf32").cell()
    assert (cell["outcome"], cell["attempts"][0]["precision_built"]) == ("pass", "fp32")


def test_fp16_that_the_builder_does_not_use_is_no_pass(project):
    add_targets(project, trt=("10.8.0.43", {"*": "fp32-only"}))
    overflowing = "a = Mul(x, gain)  [square] s = Mul(a, a)  y = Div(s, gain)"
    networks.simple(project.folder / "plain.onnx", "y = MatMul(x, w)", w=W)
    networks.simple(project.folder / "large.onnx", overflowing, gain=np.float32(1000))
    done = project.with_json("check", "plain.onnx", "large.onnx", "--target", "trt", "--precision", "fp16")
    assert set(outcomes(done).values()) == {("ran", "precision-unused")}
    assert (done.text.count("FP16 was not exercised"), "  correct:" in done.text) == (2, False)
    assert "overflows in FP16 at node 'square'" in done.text


@pytest.fixture
def strongly_typed(project):
    add_targets(project, trt=("11.0.0.114", {"Sqrt": "unwritten"}))  # Zeros, as a division by infinity gives.
    return lambda *arguments: project.with_json("check", *arguments, "--target", "trt")


def test_our_conversion_to_fp16_is_verified_and_never_blamed_on_tensorrt(project, strongly_typed):
    networks.simple(project.folder / "plain.onnx", "y = MatMul(x, w)", w=W)
    clamped = "s = Mul(x, small)  y = Mul(s, large)"
    networks.simple(project.folder / "clamped.onnx", clamped, small=np.float32(1e-3), large=np.float32(1e6))
    done = strongly_typed("plain.onnx", "clamped.onnx", "--precision", "fp16")
    assert done.cell(case="plain")["outcome"] == "pass"
    assert (done.cell(case="clamped")["outcome"], done.cell(case="clamped")["blame"]) == ("skipped", None)
    assert "1e+06 to 65504 in 'large'" in done.text


def test_the_types_that_nodes_compute_in_decide_the_precision(project, strongly_typed):
    networks.simple(project.folder / "stored.onnx", "f = Cast <to = 1> (w)  y = MatMul(x, f)", w=W.astype(np.float16))
    squares = """h = Cast <to = 10> (x)  a = Mul(h, gain)  [square] s = Mul(a, a)  m = ReduceMean <axes = [1]> (s)
        r = Sqrt(m)  n = Div(a, r)  y = Cast <to = 1> (n)"""
    networks.simple(project.folder / "norm.onnx", squares, gain=np.float16(1000))
    done = strongly_typed("stored.onnx", "norm.onnx")
    assert (done.cell(case="stored")["precision"], done.cell(case="stored")["outcome"]) == ("fp32", "pass")
    assert outcomes(done)["norm"] == ("fail", "overflow")
    assert (done.code, done.cell(case="norm")["blame"], "node 'square'" in done.text) == (1, "model", True)
