"""The proof on the CPU must reject a wrong rule. These rules are wrong on purpose, in ways that are easy to miss."""

import numpy as np
import onnx_ir as ir
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from support import networks
from trtmatrix.enums import Allow
from trtmatrix.export.manifest import Export, Finalized
from trtmatrix.graph.edits import KEEP_FP32, Edit
from trtmatrix.graph.rewrites.builder import replaces
from trtmatrix.graph.rewrites.catalog import all_rules
from trtmatrix.graph.rewrites.rule import rule
from trtmatrix.reference.runtimes import RUNTIMES
from trtmatrix.sources.file_tasks import export_file
from trtmatrix.store.records import ModelId
from trtmatrix.workflows.fix.candidate import build
from trtmatrix.workflows.fix.precision import needed_in_fp32
from trtmatrix.workflows.fix.proof import relative_error
from trtmatrix.workflows.fix.proposals import first_fitting_rules
from trtmatrix.workflows.fix.records import Original, Request


def original_of(path, precision="fp32", **options):
    (folder := path.parent / "export").mkdir()
    options |= {"precision": precision}
    finalized = Finalized(**export_file(str(folder), list(RUNTIMES), str(path), options, "reference", False))
    return Original.of(Export(folder, finalized.manifest(ModelId(case="m", precision=precision))))


@pytest.fixture
def candidate_of(tmp_path, monkeypatch):
    def make(path, own_rule, seed=0):
        monkeypatch.setitem(all_rules(), own_rule.name, own_rule)
        edit = Edit(rule=own_rule.name, output="y", operator=own_rule.operators[0], label="y")
        (tmp_path / "candidate").mkdir()
        return build(original_of(path), [edit], tmp_path / "candidate", seed, is_varied=True)

    return make


@replaces("LayerNormalization")
def variance_from_two_means(op, node):
    x = node.inputs[0]
    mean = op.ReduceMean(x, axes=[-1])
    variance = op.Sub(op.ReduceMean(op.Mul(x, x), axes=[-1]), op.Mul(mean, mean))
    return op.Div(op.Sub(x, mean), op.Sqrt(op.Add(variance, 1e-5)))


@replaces("Flatten")
def flatten_for_small_batches(op, node):
    return op.Slice(op.Reshape(node.inputs[0], [-1, 16]), [0], [2], [0])


@replaces("Relu")
def relu_with_a_ceiling(op, node):
    return op.Clip(node.inputs[0], 0.0, 6.0)


@replaces("Erf")
def erf_as_tanh(op, node):
    return op.Tanh(op.Mul(node.inputs[0], 1.2))


@rule("Relu")
def make_static(context, node):
    node.inputs[0].shape = ir.Shape([1, 16])


def test_a_formula_that_subtracts_large_numbers_is_rejected_and_the_centred_one_is_not(tmp_path, candidate_of):
    path = networks.simple(tmp_path / "m.onnx", "y = LayerNormalization(x, scale)", scale=np.ones(16, "f"))
    assert "shifted or scaled" in candidate_of(path, variance_from_two_means).proof.problem
    path = networks.simple(tmp_path / "b/m.onnx", "y = LayerNormalization(x, scale)", scale=np.ones(16, "f"))
    edit = Edit(rule="expand-layer-normalization", output="y", operator="LayerNormalization", label="y")
    proof = build(original_of(path), [edit], tmp_path / "candidate", 0, is_varied=True).proof
    assert (proof.problem, proof.unproved, proof.scaled) == ("", "", 4)


@pytest.mark.parametrize(
    ("body", "wrong_rule", "cause"),
    [
        ("twice = Concat <axis = 0> (x, x)  y = Flatten(twice)", flatten_for_small_batches, "has shape"),
        ("y = Relu(x)", relu_with_a_ceiling, "shifted or scaled"),
        ("y = Erf(x)", erf_as_tanh, "is wrong by"),
        ("y = Relu(x)", make_static, "changes the interface"),
        ("noise = RandomNormalLike(x)  y = Erf(noise)", erf_as_tanh, "is wrong by"),
    ],
)
def test_a_wrong_rule_is_rejected(tmp_path, candidate_of, body, wrong_rule, cause):
    path = networks.simple(tmp_path / "m.onnx", body, shape="?,16")
    candidate = candidate_of(path, wrong_rule)
    assert cause in candidate.proof.problem and candidate.finalized is None


def test_a_repair_may_correct_an_output_shape_that_the_exporter_declared_wrongly(tmp_path, candidate_of):
    pool = "AveragePool <ceil_mode = 1, kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [3, 3]>"
    text = f"g (float[2,3,2,2] x) => (float[2,3,2,2] y) {{ y = {pool} (x) }}"  # The output is really 2x3x1x1.
    candidate = candidate_of(networks.write(tmp_path / "m.onnx", text, 13), all_rules()["replace-ceil-mode"])
    assert not candidate.proof.problem and candidate.proof.samples
    assert candidate.finalized.workload.ports[-1]["shape"] == [2, 3, 1, 1]


def test_an_approximate_rule_reports_its_error(tmp_path, candidate_of):
    approximate = replaces("Erf", needs=Allow.PRECISION)(lambda op, node: op.Tanh(op.Mul(node.inputs[0], 1.2)))
    proof = candidate_of(networks.simple(tmp_path / "m.onnx", "y = Erf(x)"), approximate).proof
    assert not proof.problem and 0.005 < proof.error < 0.03


def test_a_seed_gives_targets_other_inputs_and_the_outputs_of_the_original(tmp_path, candidate_of):
    path = networks.simple(tmp_path / "m.onnx", "y = Softplus(x)")
    candidate = candidate_of(path, all_rules()["expand-softplus"], seed=1)
    export = Export(tmp_path / "candidate", candidate.finalized.manifest(ModelId(case="m")))
    (sample,), (expected,) = export.inputs(), export.expected()
    seen = np.fromfile(tmp_path / "export/tensors.bin", np.float32)
    assert not np.isin(sample["x"], seen).any()
    np.testing.assert_allclose(expected["y"], np.logaddexp(0, sample["x"]), rtol=1e-5)


def test_a_rule_that_raises_does_not_keep_the_next_from_being_tried(tmp_path, monkeypatch):
    broken = rule("Softplus")(lambda context, node: 1 / 0)
    rules = {broken.name: broken} | all_rules()
    monkeypatch.setattr("trtmatrix.workflows.fix.proposals.all_rules", lambda: rules)
    original = original_of(networks.simple(tmp_path / "m.onnx", "y = Softplus(x)"))
    proposal = first_fitting_rules(original, [], Request(labels=("y",)))
    assert [each.rule for each in proposal.edits] == ["expand-softplus"] and "division" in proposal.refusals[0][1]


@pytest.mark.parametrize(("gain", "kept"), [(10, []), (30000, ["large", "y"])])
@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_only_the_nodes_that_overflow_stay_in_fp32(tmp_path, dtype, gain, kept):
    text = f"g ({dtype}[4,16] x) => ({dtype}[4,16] y) {{ a = Abs(x)  large = Mul(a, gain)  y = Div(large, gain) }}"
    path = networks.write(
        tmp_path / "m.onnx", text, gain=np.asarray(gain, dtype.replace("float16", "e").replace("float", "f"))
    )
    original = original_of(path, "fp16")
    edits = needed_in_fp32(original, [], tmp_path)
    assert [(each.rule, each.label) for each in edits] == [(KEEP_FP32, name) for name in kept]
    (tmp_path / "candidate").mkdir()
    assert bool(build(original, [], tmp_path / "candidate", 0, is_varied=True).failure) == bool(kept)
    candidate = build(original, edits, tmp_path / "candidate", 0, is_varied=True)
    assert (candidate.failure, candidate.proof.problem, candidate.fp16_nodes) == (None, "", 3 - len(kept))


@settings(derandomize=True, max_examples=40)
@given(arrays(np.float64, 5, elements=st.floats(0.1, 100)), st.floats(0, 2))
def test_the_relative_error_of_a_scaled_output_is_the_scale(values, change):
    assert relative_error({"y": values * (1 + change)}, {"y": values}) == pytest.approx(change, abs=1e-9)
    assert relative_error({"y": values * np.nan}, {"y": values}) > 1e9
    assert relative_error({"y": values[1:]}, {"y": values}) == np.inf
