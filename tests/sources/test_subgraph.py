"""Subgraphs are exported with the values that they had in the whole graph."""

import numpy as np

from support import networks
from trtmatrix.environments.connection import Worker, WorkerReply
from trtmatrix.graph import queries
from trtmatrix.sources.subgraph import SubgraphExporter
from trtmatrix.verdict.attempt import Attempt, OutputFigures
from trtmatrix.workflows.ddmin import suspect_nodes

TEXT = """g (float[4,16] x) => (float[4,16] y, float[4,16] z)
    { a = Abs(x)  s = Shape(x)  y = Reshape(a, s)  z = Add(x, w) }"""


def write(folder):
    return networks.write(folder / "m.onnx", TEXT, external=True, w=np.ones(16, np.float32))


def test_shapes_become_constants_and_other_values_inputs(tmp_path, export_service, export_file):
    whole = export_file(write(tmp_path))
    export = SubgraphExporter(whole, export_service, tmp_path).cut((2, 3), tmp_path / "part", with_reference=True)
    assert list(queries.constants(queries.load_graph(export.model))) == ["s", "w"]
    assert (next(export.inputs())["a"] == np.abs(next(whole.inputs())["x"])).all()
    assert export.workload.expected and list(next(export.expected())) == ["y", "z"]


def test_a_crash_of_shape_inference_does_not_stop_it(tmp_path, export_service, export_file, monkeypatch):
    whole, call = export_file(write(tmp_path)), Worker.call
    monkeypatch.setattr(
        Worker,
        "call",
        lambda *own, **request: WorkerReply("exit") if request.get("infer_shapes") else call(*own, **request),
    )
    assert SubgraphExporter(whole, export_service, tmp_path).cut((0,), tmp_path / "part", with_reference=False)


def test_wrong_numbers_point_to_the_nodes_of_the_wrong_output(tmp_path, export_service, export_file):
    index = SubgraphExporter(export_file(write(tmp_path)), export_service, tmp_path).graph_index
    outputs = (OutputFigures(name="y", outcome="fail"), OutputFigures(name="z", outcome="pass"))
    assert list(suspect_nodes(index, Attempt(outcome="fail", silent=True, outputs=outputs))) == [(0, 1, 2)]
    assert list(suspect_nodes(index, Attempt(outcome="fail", silent=True))) == [(3,), (0, 1, 2)]
