from contextlib import closing

import pytest

from trtmatrix.environments.factory import default_options
from trtmatrix.environments.run_control import RunControl
from trtmatrix.export.service import ExportService
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.sources.onnx_file import file_sources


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
