"""The public Python API, on a fake GPU and on the stored runs."""

import os

import numpy as np
import pytest

import trtmatrix
from support import networks
from support.project import ROOT

X = np.random.default_rng(0).standard_normal((4, 16), np.float32)


@pytest.fixture
def here(fake_gpu, monkeypatch):
    """Make the fake GPU's project the working folder and the environment of this process."""
    monkeypatch.chdir(fake_gpu.project.folder)
    for name, value in fake_gpu.project.variables.items():
        monkeypatch.setenv(name, value)
    for operator in ("Abs", "Neg"):
        networks.simple(fake_gpu.project.folder / f"{operator}.onnx", f"y = {operator}(x)", shape="n,16")
    return fake_gpu


def test_check_tells_a_correct_model_from_a_wrong_one_and_prints_nothing(here, capfd):
    here.install({"Neg": "wrong"})
    good = trtmatrix.check("Abs.onnx", targets="trt", inputs={"x": X}, settings={"optimization_level": 0})
    assert (good.ok, good.exit_code, list(good.to_frame().column)) == (True, 0, ["trt [optimization_level=0]"])
    both = trtmatrix.check(["Abs.onnx", "Neg.onnx"], targets=["trt"], shapes=[{"x": (2, 16)}, "x:3x16", {"n": 4}])
    assert (both.ok, both.exit_code) == (False, 1)
    assert both.to_frame().set_index("case").outcome.to_dict() == {"Abs": "pass", "Neg": "fail"}
    assert "Neg on trt: fail output 'y' is wrong" in repr(both)
    assert isinstance(both, trtmatrix.CheckResult)
    assert capfd.readouterr() == ("", "")


def test_check_names_the_options_that_it_left_out(here, caplog):
    result = trtmatrix.check(trtexec="trtexec --onnx=Abs.onnx --useCudaGraph", targets="trt")
    assert (result.ok, result.not_applied) == (True, ["--useCudaGraph"])
    assert "--useCudaGraph" in caplog.text


def test_run_stores_the_rows_that_it_returns(here):
    here.install({"Neg": "wrong"})
    here.cases("Abs", "Neg")
    result = trtmatrix.run("op-*", targets="trt", jobs=1)
    frame, stored = result.to_frame(), trtmatrix.load_results().sort_values("case", ignore_index=True)
    assert (result.exit_code, list(frame.status)) == (1, ["expected", "unexpected-failure"])
    assert frame.equals(stored)


def test_compare_takes_arrays_and_files(here):
    np.savez("in.npz", x=X)
    assert trtmatrix.compare("Abs.onnx", "in.npz", {"y": abs(X)}).ok
    wrong = trtmatrix.compare("Abs.onnx", [{"x": X}, {"x": -X}], [{"y": abs(X)}, {"y": X}])
    assert (wrong.ok, wrong.exit_code, wrong.outputs["y"].wrong) == (False, 1, (X < 0).sum())
    assert "in sample 2" in wrong.message


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: trtmatrix.check("gone.onnx", targets="trt"), "gone.onnx"),
        (lambda: trtmatrix.check("Abs.onnx", targets="rtx1.7"), "Did you mean 'rtx-1.7'"),
        (lambda: trtmatrix.check("Abs.onnx", targets="trt", shapes=(4, 16)), "by input name"),
        (lambda: trtmatrix.check("Abs.onnx", targets="trt", inputs=X), "arrays by name"),
        (lambda: trtmatrix.check("Abs.onnx", targets="trt", require="biuld"), "Did you mean 'build'"),
        (lambda: trtmatrix.check(object(), targets="trt"), "path of an ONNX file"),
        (lambda: trtmatrix.run("no-such-case"), "no-such-case"),
        (lambda: trtmatrix.run("swish", jobs=0), "at least 1"),
        (lambda: trtmatrix.compare("Abs.onnx", {"x": X}, {"Y": X}), "no output 'Y'"),
        (lambda: trtmatrix.compare("Abs.onnx", {"x": X}, {"y": [None]}), "'y' does not hold numbers"),
        (lambda: trtmatrix.load_operator_support("nowhere"), "no results in nowhere"),
    ],
)
def test_a_bad_argument_raises_input_error(here, call, words):
    with pytest.raises(trtmatrix.InputError, match=words):
        call()
    assert not os.path.exists("reports")


def test_operator_support_of_the_stored_runs():
    support = trtmatrix.load_operator_support(ROOT / "reports")
    on_gpu = support[(support.operator == "GridSample") & (support["product"] == "tensorrt-rtx") & support.gpu.notna()]
    assert on_gpu.set_index("column").tests_wrong.gt(0).to_dict() == {
        "rtx-1.4": True,
        "rtx-1.5": True,
        "rtx-1.6": False,
    }
