"""What every generation of the API, and every front end, must get right."""

import numpy as np
import onnx
import pytest

import fake_tensorrt
from fake_tensorrt import Fault
from trtmatrix.worker.layer_precisions import unused_names
from worker.worker_client import graph

NEG = graph("g (float[4] x) => (float[4] y) { y = Neg(x) }")
X = {"x": np.float32([1.0001, -2, 0.5, 1e-7])}
DYNAMIC = graph("g (float[N, 2] x) => (float[N, 2] y) { y = Neg(x) }")
BATCHES = [{"x": np.arange(rows * 2, dtype=np.float32).reshape(rows, 2)} for rows in (2, 5, 1)]


class FrontendChecks:
    """A test class built on this one supplies `target`, a worker on a fake."""

    @pytest.fixture
    def misbehave(self, target):
        yield lambda faults: fake_tensorrt.set_faults(target.python, faults)
        fake_tensorrt.set_faults(target.python, {})

    def test_a_static_model(self, target):
        cell = target.run(NEG, X)
        np.testing.assert_allclose(cell.output("y"), -X["x"], rtol=1e-5)
        assert list(cell.response.seconds) == ["parse", "build", "load", "run"]
        assert (cell.reply.precision_built, cell.reply.healthy) == ("fp32", True)

    def test_wrong_numbers_come_through(self, target, misbehave):
        misbehave({"Neg": "wrong"})
        assert target.run(NEG, X).output("y")[1] == 3

    @pytest.mark.parametrize("stage", ["parse", "build", "load", "run"])
    def test_a_rejection_has_its_stage_and_cause(self, target, misbehave, stage):
        misbehave({"Neg": Fault("reject", stage, message="no such luck")})
        cell = target.run(NEG, X)
        assert cell.rejection
        assert (cell.response.stage, cell.cause) == (stage, "no such luck")

    def test_dynamic_shapes(self, target):
        cell = target.run(DYNAMIC, *BATCHES)
        for index, sample in enumerate(BATCHES):
            np.testing.assert_array_equal(cell.output("y", index), -sample["x"], strict=True)

    def test_shape_tensor_inputs(self, target):
        model = graph("g (float[12] x, int64[2] size) => (float[H, W] y) { y = Reshape(x, size) }")
        x = np.arange(12, dtype=np.float32)
        cell = target.run(model, {"x": x, "size": np.int64([3, 4])}, {"x": x, "size": np.int64([6, 2])})
        np.testing.assert_array_equal(cell.output("y", 0), x.reshape(3, 4), strict=True)
        np.testing.assert_array_equal(cell.output("y", 1), x.reshape(6, 2), strict=True)

    def test_int64_is_narrowed_only_where_the_release_lacks_it(self, target):
        model = graph("g (int64[2] x) => (int64[2] y) { y = Abs(x) }")
        y = target.run(model, {"x": np.int64([-7, 1 << 40])}).output("y")
        assert y.tolist() == [7, 1 << 40 if target.release >= (9,) else (1 << 31) - 1]

    def test_data_dependent_outputs(self, target):
        model = graph("g (float[4] x) => (int64[1, K] y) { y = NonZero(x) }")
        cell = target.run(model, *({"x": np.float32(x)} for x in ([0, 1, 0, 1], [1, 1, 1, 1], [0, 0, 0, 0])))
        if target.release < (8, 5):
            assert (cell.response.stage, cell.rejection != "") == ("parse", True)
        elif target.frontend == "python-bindings":
            assert "depends on data" in cell.skip_reason
        else:
            assert [cell.output("y", index).tolist() for index in range(3)] == [[[1, 3]], [[0, 1, 2, 3]], [[]]]

    def test_external_weights(self, target, tmp_path):
        model = graph("g (float[4] x) => (float[4] y) { y = Add(x, w) }")
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2, 3, 4]), "w"))
        onnx.save(model, tmp_path / "a model.onnx", save_as_external_data=True, size_threshold=0)
        cell = target.run(tmp_path / "a model.onnx", {"x": np.ones(4, np.float32)})
        if target.release < (7, 2):
            assert "convertOnnxWeights" in cell.cause
        else:
            assert cell.output("y").tolist() == [2, 3, 4, 5]

    def test_fp16_is_by_flag_or_by_graph_and_never_fp32_in_silence(self, target, tmp_path):
        half = "g (float[4] x) => (float[4] y) { a = Cast<to=10>(x) b = Neg(a) y = Cast<to=1>(b) }"
        onnx.save(graph(half), tmp_path / "half.onnx")
        cell = target.run(NEG, X, precision="fp16", fp16_model=str(tmp_path / "half.onnx"))
        built = last_build(target)
        assert ("FP16" in built["config"]["flags"], "Cast" in built["operators"]) == (
            (False, True) if target.release >= (11,) else (True, False)
        )
        assert cell.reply.precision_built == ("fp16" if target.release >= (8, 2) else "fp16 allowed")
        if target.release >= (11,):
            assert "could not be converted" in target.run(NEG, X, precision="fp16").skip_reason

    def test_tf32_is_off_unless_asked_for(self, target):
        target.run(NEG, X, run=False)
        assert "TF32" not in last_build(target)["config"]["flags"]
        reply = target.run(NEG, X, precision="tf32", run=False).reply
        has_tf32 = target.release >= (7, 1)
        assert ("TF32" in last_build(target)["config"]["flags"]) == has_tf32
        assert reply.precision_built == ("tf32" if has_tf32 else "fp32")

    def test_settings_reach_the_builder(self, target):
        settings = {"workspace_mib": 64, "tactic_sources": {"CUBLAS": False, "CUDNN": False}}
        feature = "ALIASED_PLUGIN_IO_10_03" if target.release >= (10,) else "FASTER_DYNAMIC_SHAPES_0805"
        if target.release >= (8, 5):
            settings["preview_features"] = {feature: True}
        assert not target.run(NEG, X, settings=settings, run=False).rejection
        config = last_build(target)["config"]
        assert config["workspace"] == 64 << 20
        assert config["preview_features"] == settings.get("preview_features", {})
        if (7, 2) <= target.release < (11,):
            assert config["tactic_sources"][0] == "CUBLAS_LT"
            assert "CUDNN" not in config["tactic_sources"]

    def test_a_setting_that_the_release_lacks_is_unsupported(self, target):
        cell = target.run(NEG, X, settings={"optimization_level": 0, "version_compatible": True})
        if target.release < (8, 6):
            assert cell.skip_reason
            assert cell.reply.missing_setting in (["optimization_level"], ["version_compatible"])
        else:
            assert cell.output("y")[1] == 2
            assert last_build(target)["config"]["optimization_level"] == 0

    def test_layer_precisions_are_followed_or_named_as_unused(self, target):
        model = graph("""g (float[4] x, int32[4] i) => (float[4] y, int32[4] j)
            { [norm] a = Neg(x)  [head] y = Abs(a)  [index] j = Abs(i) }""")
        settings = {
            "precision_constraints": "obey",
            "layer_precisions": {"*": "fp16", "norm": "fp32", "gone": "fp32", "head": "int8"},
            "layer_output_types": {"norm": "fp32"},
        }
        feeds, both = X | {"i": np.int32([1, 2, 3, 4])}, {"precision": "fp16", "fp16_model": "unused.onnx"}
        cell = target.run(model, feeds, settings=settings, run=False, **both)
        if not (8, 4 if target.frontend == "trtexec" else 2) <= target.release < (11,):
            assert cell.reply.missing_setting == ["layer_precisions"]
            return
        assert not cell.rejection, cell.response.log
        assert last_build(target)["layer_types"] == {"norm": ["FLOAT", "FLOAT"], "head": ["HALF", None]}
        assert unused_names(cell.response.log) == (
            "Not applied, since no layer has the name: layer_precisions=gone:fp32",
            "Not applied, since the build's precision is fp16: layer_precisions=head:int8",
        )

    def test_a_pattern_for_layers_needs_tensorrt_9(self, target):
        model = graph('g (float[4] x) => (float[4] y) { ["/norm/Neg"] a = Neg(x)  ["/head/Abs"] y = Abs(a) }')
        settings = {"precision_constraints": "prefer", "layer_precisions": {"/norm/*": "fp32"}}
        cell = target.run(model, X, settings=settings, run=False)
        if (9,) <= target.release < (11,):
            assert last_build(target)["layer_types"] == {"/norm/Neg": ["FLOAT", None]}
        else:
            assert cell.reply.missing_setting[0] == "layer_precisions"


def last_build(target):
    return [event for event in fake_tensorrt.events(target.python) if event["stage"] == "build"][-1]
