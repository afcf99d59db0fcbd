"""A session exports a model, derives a changed graph from it, and runs both."""

import onnx_ir as ir
import pytest

from support import networks
from trtmatrix.config.catalog import load_catalog
from trtmatrix.enums import Stage
from trtmatrix.errors import StoppedError
from trtmatrix.runner.executor import CellOptions
from trtmatrix.session import Session
from trtmatrix.workflows.load_model import FileOptions, load_files


@pytest.fixture
def session(fake_gpu, monkeypatch):
    monkeypatch.chdir(fake_gpu.project.folder)
    for name, value in fake_gpu.project.variables.items():
        monkeypatch.setenv(name, value)
    with Session(load_catalog(), jobs=1) as session:
        yield session


@pytest.fixture
def export(session, tmp_path):
    networks.simple(tmp_path / "m.onnx", "y = Abs(x)", shape="4,16")
    return session.export(*load_files(session, [tmp_path / "m.onnx"], FileOptions()))


def test_a_derived_graph_is_compared_with_the_reference_of_the_original(session, export):
    def derived(body):
        text = f'<ir_version: 8, opset_import: ["": 13]> g (float[4,16] x) => (float[4,16] y) {{ {body} }}'
        return session.derive(export, ir.from_onnx_text(text))

    target = session.catalog.targets["trt"]
    assert session.run(derived("minus = Neg(x)  y = Max(x, minus)"), target).outcome == "pass"
    assert session.run(derived("y = Relu(x)"), target).outcome == "fail"


def test_a_cell_runs_once_unless_a_fresh_worker_is_asked_for(session, export, fake_gpu):
    target = session.catalog.targets["trt"]
    assert session.run(export, target) == session.run(export, target)
    assert len(fake_gpu.builds("Abs")) == 1
    for _ in range(2):
        session.run(export, target, CellOptions(isolated=True))
    assert len(fake_gpu.builds("Abs")) == 3


def test_a_stopped_session_runs_nothing(session, export, fake_gpu):
    session.stop()
    with pytest.raises(StoppedError):
        session.run(export, session.catalog.targets["trt"])
    assert fake_gpu.builds("Abs") == []


def test_a_cell_can_stop_after_the_parser(session, export, fake_gpu):
    verdict = session.run(export, session.catalog.targets["trt"], CellOptions(parse_only=True)).verdict
    assert verdict.cleared(Stage.PARSE)
    assert not verdict.cleared(Stage.BUILD)
