"""A derived graph is run like its original, and compared with the original's reference."""

import numpy as np
import onnx_ir as ir
import pytest

from support import networks
from trtmatrix.errors import HostError, InputError
from trtmatrix.export.reference_cache import ReferenceCache
from trtmatrix.graph import files, queries
from trtmatrix.reference.runtimes import run_reference
from trtmatrix.runner.output_check import judge_export
from trtmatrix.sources.derived import DerivedSource

WEIGHTS = np.linspace(1, 2, 16, dtype=np.float32)


def write(path, body="y = Add(x, w)", **options):
    return networks.simple(path, body, shape="n,16", w=WEIGHTS, **options)


def judge(export, export_service):
    """Return the verdict on an engine that computes the export's graph correctly."""
    outputs = run_reference("onnxruntime", export.model, list(export.inputs()), {}).outputs
    return judge_export(outputs, export, ReferenceCache(export_service), "fp32").outcome


@pytest.mark.parametrize(("body", "outcome"), [("m = Neg(w)  y = Sub(x, m)", "pass"), ("y = Sub(x, w)", "fail")])
def test_it_is_compared_with_the_original(tmp_path, export_service, export_file, body, outcome):
    sizes = {"min_shapes": {"x": (1, 16)}, "max_shapes": {"x": (5, 16)}}
    original = export_file(write(tmp_path / "m.onnx"), settings={"optimization_level": 1}, timeout=7, **sizes)
    derived = DerivedSource(original, ir.load(write(tmp_path / "d.onnx", body))).make(export_service)
    own = {"graph", "nodes", "operators"}
    assert derived.workload.model_dump(exclude=own) == original.workload.model_dump(exclude=own)
    assert derived.label != original.label
    assert judge(derived, export_service) == outcome


def test_it_is_cached_by_its_content(tmp_path, export_service, export_file):
    original = export_file(write(tmp_path / "m.onnx"))
    model = ir.load(original.model)
    first = DerivedSource(original, model).make(export_service)
    model.doc_string = "Only the metadata differs."
    unchanged = DerivedSource(original, model)
    model.graph.initializers["w"].const_value = ir.tensor(-WEIGHTS)
    assert unchanged.make(export_service).folder == first.folder
    assert DerivedSource(original, model).make(export_service).folder != first.folder


@pytest.mark.parametrize("load", [ir.load, lambda path: ir.from_proto(queries.load_graph(path))])
def test_external_weights_are_copied_without_being_loaded(tmp_path, export_service, export_file, monkeypatch, load):
    monkeypatch.setattr(files, "INLINE_BYTES", 0)
    original = export_file(write(tmp_path / "m.onnx", external=True))
    model = load(original.model)
    derived = DerivedSource(original, model).make(export_service)
    assert model.graph.initializers["w"].const_value.raw is None
    assert queries.external_files(queries.load_graph(derived.model)) == ["model.onnx.data"]
    assert judge(derived, export_service) == "pass"


def test_it_gets_an_fp16_graph_of_its_own(tmp_path, export_service, export_file):
    original = export_file(write(tmp_path / "m.onnx"), precision="fp16")
    model = ir.load(write(tmp_path / "d.onnx", "m = Neg(w)  y = Sub(x, m)"))
    assert "Sub" in queries.operators(
        queries.load_graph(DerivedSource(original, model).make(export_service).fp16_model)
    )


def test_without_the_original_there_is_no_verdict(tmp_path, export_service, export_file):
    original = export_file(write(tmp_path / "m.onnx"))
    derived = DerivedSource(original, ir.load(original.model)).make(export_service)
    original.model.unlink()
    with pytest.raises(HostError, match="is missing"):
        judge(derived, export_service)


def test_other_inputs_or_outputs_are_refused(tmp_path, export_file):
    original = export_file(write(tmp_path / "m.onnx"))
    for text, words in {
        "g (float[n,16] z) => (float[n,16] y) { y = Relu(z) }": "input 'x' is missing; input 'z' is new",
        "g (float[2,16] x) => (float[n,16] y) { y = Relu(x) }": r"input 'x' is float\[2, 16\] and was float\[-1, 16\]",
        "g (float[n,16] x) => (double[n,16] y) { y = Cast <to = 11> (x) }": "output 'y' is double",
        "g (float[n,16] x) => (float[n] y) { y = Relu(x) }": r"output 'y' is float\[-1\]",
    }.items():
        with pytest.raises(InputError, match=words):
            DerivedSource(original, ir.from_proto(queries.from_text(text, 17)))
