"""The Python API of each generation, through the real worker."""

import shutil

import numpy as np
import pytest

import fake_tensorrt
from support.project import lacking
from trtmatrix.environments.venv import find_python
from worker.frontend_checks import NEG, FrontendChecks, X
from worker.worker_client import Target, graph, installed

PLUGIN = graph("g (float[4] x) => (float[4] y) { y = custom.Mine(x) }")


class ThroughThePythonApi(FrontendChecks):
    def test_a_shape_as_output(self, target):
        model = graph("g (float[N, 2] x) => (int64[2] y) { y = Shape(x) }")
        assert target.run(model, {"x": np.ones((3, 2), np.float32)}).output("y").tolist() == [3, 2]

    def test_scalars_and_empty_tensors(self, target):
        model = graph("g (float[N] x, float k) => (float[N] y, float z) { y = Mul(x, k) z = Neg(k) }")
        cell = target.run(model, {"x": np.float32([2]), "k": np.float32(3)}, {"x": np.float32([]), "k": np.float32(4)})
        assert [(each["y"].tolist(), each["z"].tolist()) for each in cell.outputs] == [([6], -3), ([], -4)]

    def test_outputs_are_fed_back(self, target):
        model = graph("g (float[1] x, float[1] state) => (float[1] y) { y = Add(x, state) }")
        samples = [{"x": np.float32([step]), "state": np.float32([0])} for step in (1, 10, 100)]
        assert target.run(model, *samples, feedback={"state": "y"}).output("y", 2).tolist() == [111]

    def test_an_unknown_operator_is_named(self, target):
        cell = target.run(PLUGIN, X)
        assert (cell.response.stage, cell.reply.unsupported_operators) == ("parse", ["Mine"])
        assert cell.reply.operator == ("Mine" if target.release >= (10,) else None)

    def test_the_stock_plugins_are_loaded(self, target):
        model = graph("g (float[4] x) => (float[4] y) { y = custom.Stock_TRT(x) }")
        assert target.run(model, X).output("y")[1] == -2

    def test_a_saved_engine_runs_without_a_build(self, target):
        assert target.run(NEG, X, run=False).response.stage == "build"
        cell = target.run(NEG, X, build=False)
        assert (list(cell.response.seconds), cell.output("y")[1]) == (["load", "run"], 2)


class TestEachGeneration(ThroughThePythonApi):
    @pytest.fixture(
        scope="class",
        params=[*((version, "python") for version in fake_tensorrt.GENERATIONS), ("8.5.3.1", "python-bindings")],
        ids=" ".join,
    )
    @classmethod
    def target(cls, request, tmp_path_factory):
        version, frontend = request.param
        with Target(fake_tensorrt.make(tmp_path_factory.mktemp("trt"), version, full_dims=True), frontend) as target:
            yield target


class TestUnderPython36(ThroughThePythonApi):
    """The Python of the TensorRT 6 and 7 images, with their locale, in which it takes all text for ASCII."""

    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, tmp_path_factory, python36):
        python = fake_tensorrt.make(tmp_path_factory.mktemp("trt"), "7.2.3.4", python=python36)
        with Target(python, env={"LC_ALL": "C"}) as target:
            assert target.identity.versions["python"].startswith("3.6.")
            yield target

    def test_names_beyond_ascii(self, target):
        model = graph('g (float[4] x) => (float[4] "größe") { "größe" = Neg(x) }')
        assert target.run(model, X).output("größe")[1] == 2

    @pytest.mark.parametrize("frontend", ["trtexec", "onnx2trt", "polygraphy", "onnx-tensorrt"])
    def test_every_front_end_can_be_imported(self, target, frontend):
        with Target(target.python, frontend) as other:
            assert "not installed" in other.identity.frontend_problem


@pytest.fixture(scope="module")
def python36():
    if find_python("3.6") == "3.6" and not shutil.which("python3.6"):
        lacking("Python 3.6")
    return installed("onnxruntime==1.10.0", "onnx==1.11.0", "numpy==1.19.5", "protobuf==3.19.6", python="3.6").python


def test_index_bindings_are_unsupported_from_10(tmp_path):
    with Target(fake_tensorrt.make(tmp_path), "python-bindings") as target:
        assert target.identity.frontend_problem == "this release has no index bindings"


@pytest.mark.parametrize("frontend", ["python", "trtexec"])
@pytest.mark.parametrize(("version", "registers_itself"), [("7.2.3.4", True), ("11.0.0.114", False)])
def test_a_users_plugin_library(tmp_path, frontend, version, registers_itself):
    library = fake_tensorrt.make_plugin(tmp_path, "Mine", registers_itself=registers_itself)
    with Target(fake_tensorrt.make(tmp_path, version, tools=["trtexec"]), frontend, plugins=[library]) as target:
        assert target.run(PLUGIN, X).output("y")[1] == -2


def test_latency_is_measured_on_request(tmp_path):
    with Target(fake_tensorrt.make(tmp_path, faults={"Neg": fake_tensorrt.Fault("slow", amount=0.02)})) as target:
        assert target.run(NEG, X).reply.timings == []
        timings = target.run(NEG, X, latency=True).reply.timings
    assert len(timings) >= 20
    assert min(timings) >= 20


def test_a_fault_in_the_builders_own_kernels_is_noticed(tmp_path):
    with Target(fake_tensorrt.make(tmp_path, faults={"Neg": fake_tensorrt.Fault("poison", "build")})) as target:
        assert target.run(NEG, X, run=False).reply.healthy is False
