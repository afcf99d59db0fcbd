"""A reference runtime can be wrong, so a mismatch is checked against a second one."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from trtmatrix.config.case import CaseSpec
from trtmatrix.export import verify
from trtmatrix.export.finalize import finalize
from trtmatrix.export.manifest import Export
from trtmatrix.graph import queries
from trtmatrix.reference.runtimes import RUNTIMES, ReferenceRun
from trtmatrix.reference.simulation import Simulation
from trtmatrix.runner.output_check import judge_export
from trtmatrix.store.records import ModelId

X = np.linspace(-1, 1, 16, dtype=np.float32)
CORRECT, OTHER, THIRD = ([{"y": values}] for values in (np.abs(X), -X, X + 5))


def write_model(folder, opset=13, ir_version=None):
    model = queries.from_text("g (float[16] x) => (float[16] y) { y = Abs(x) }", opset)
    model.ir_version = ir_version or model.ir_version
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize(
    ("outputs", "second", "outcome", "note"),
    [
        (OTHER, CORRECT, "fail", "agrees with onnxruntime"),
        (OTHER, OTHER, "pass", "onnxruntime disagrees with both"),
        (OTHER, THIRD, "fail", "disagree with each other"),
        (OTHER, None, "fail", "onnxruntime alone"),
    ],
)
def test_a_mismatch_with_onnxruntime_gets_a_second_reference_run(tmp_path, outputs, second, outcome, note):
    write_model(tmp_path)
    export = Export(tmp_path, finalize(tmp_path, CaseSpec(), [{"x": X}], RUNTIMES).manifest(ModelId(case="c")))
    references = SimpleNamespace(simulation=lambda *_: Simulation("fp32"), fallback_reference=lambda _: second)
    verdict = judge_export(outputs, export, references, "fp32")
    assert verdict.outcome == outcome
    assert note in verdict.notes[0]


def test_an_exporter_is_not_blamed_for_a_fault_of_onnxruntime(tmp_path, monkeypatch):
    real = verify.run_reference
    monkeypatch.setattr(
        verify,
        "run_reference",
        lambda name, *rest: ReferenceRun(name, OTHER) if name == RUNTIMES[0] else real(name, *rest),
    )
    found = verify.verify_against_torch(write_model(tmp_path), [{"x": X}], CORRECT, CaseSpec(), "fp32", RUNTIMES)
    assert (found.verdict.outcome, found.authority) == ("pass", "torch")
    assert "onnxruntime disagrees" in found.verdict.notes[0]


@pytest.mark.parametrize("ir_version", [None, 99])
def test_a_file_too_new_for_the_runtime_is_not_the_exporters_failure(tmp_path, ir_version):
    model = write_model(tmp_path, 13 if ir_version else onnx.defs.onnx_opset_version(), ir_version)
    for runtimes in (RUNTIMES, RUNTIMES[:1], ()):
        found = verify.verify_against_torch(model, [{"x": X}], CORRECT, CaseSpec(), "fp32", runtimes)
        assert found.verdict.outcome.is_success
        assert found.expected is CORRECT


def test_metadata_does_not_make_two_graphs_differ_and_weights_do():
    def fingerprint(weight, producer):
        model = queries.from_text(f"g (float[1] x) => (float[1] y) <float w = {{{weight}}}> {{ y = Add(x, w) }}", 13)
        model.producer_version = model.graph.node[0].doc_string = producer
        return queries.graph_digest(model, Path())

    assert fingerprint(1, "2.4") == fingerprint(1, "2.8") != fingerprint(2, "2.8")


@pytest.mark.parametrize(
    ("spec", "sample", "words"),
    [
        (CaseSpec(), {"z": X}, "the graph's inputs are"),
        (CaseSpec(), {"x": X.astype(np.float64)}, "double"),
        (CaseSpec(), {"x": X[:4]}, r"float\[4\] in a sample"),
        (CaseSpec(profile={"x": {"min": [1], "opt": [2], "max": [3]}}), {"x": X}, "outside its profile"),
        (CaseSpec(compare={"sets": [["boxes"]]}), {"x": X}, "names 'boxes'"),
    ],
)
def test_a_mistake_in_a_case_never_reaches_a_target(tmp_path, spec, sample, words):
    write_model(tmp_path)
    with pytest.raises(ValueError, match=words):
        finalize(tmp_path, spec, [sample], RUNTIMES)
