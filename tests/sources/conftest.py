from contextlib import closing

import pytest

from support import networks
from trtmatrix.environments.factory import default_options
from trtmatrix.environments.run_control import RunControl
from trtmatrix.export.service import ExportService
from trtmatrix.reference.runtimes import loading_once
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.sources.onnx_file import file_sources
from trtmatrix.sources.sample_search import choose_samples


@pytest.fixture
def export_service(tmp_path, monkeypatch):
    """With an empty cache."""
    monkeypatch.setenv("TRTMATRIX_CACHE", str(tmp_path / "cache"))
    with closing(ExportService(RunControl.within(None), default_options())) as service:
        yield service


@pytest.fixture
def export_file(export_service):
    def export(path, **options):
        (source,) = file_sources([path], CheckOptions(**options), export_service)
        return source.make(export_service)

    return export


@pytest.fixture
def choose(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def choose(text, weights=None, opset=17, **check_options):
        path = networks.write(tmp_path / "m.onnx", text, opset, **weights or {})
        with loading_once():
            return choose_samples(path, CheckOptions(**check_options))

    return choose
