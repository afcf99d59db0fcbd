"""Users' files are parsed in a worker, and only once."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support import networks
from trtmatrix.errors import InputError
from trtmatrix.export.service import ExportService
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.sources.onnx_file import case_names, file_sources
from trtmatrix.sources.sample_search import choose_samples

WITHOUT_WORKERS = """
import sys
from pathlib import Path
from trtmatrix.environments.factory import default_options
from trtmatrix.environments.run_control import RunControl
from trtmatrix.export.service import ExportService
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.sources.onnx_file import file_sources

service = ExportService(RunControl.within(None), default_options())
service.onnx_worker = None
(source,) = file_sources([Path(sys.argv[1])], CheckOptions(), service)
print(*source.make(service).workload.operators, *{"numpy", "onnx"} & set(sys.modules))
"""


def test_files_that_share_a_name_get_their_folders():
    paths = ["/a/v1/net.onnx", "/a/v2/net.onnx", "/b/v2/net.onnx", "/a/other.v3.onnx"]
    assert case_names([Path(path) for path in paths]) == ["v1/net", "a/v2/net", "b/v2/net", "other.v3"]


def test_quantized_weights_get_the_int8_flag_and_no_looser_limits(tmp_path, export_service):
    weights = {"q": np.ones((4, 16), np.int8), "scale": np.float32(0.1)}
    path = networks.simple(tmp_path / "m.onnx", "w = DequantizeLinear(q, scale) y = Add(x, w)", **weights)
    (source,) = file_sources([path], CheckOptions(), export_service)
    assert (source.label.precision, choose_samples(path, source.check_options).compared_as) == ("int8", "fp32")


def test_each_bad_file_gets_a_line_with_the_name_that_was_typed(tmp_path, export_service, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cut.onnx").write_bytes(networks.simple(Path("good.onnx")).read_bytes()[:30])
    paths = list(map(Path, ["cut.onnx", "gone.onnx", "good.onnx"]))
    with pytest.raises(InputError) as raised:
        file_sources(paths, CheckOptions(shapes=[{"z": (1,)}]), export_service)
    cut, gone, good = str(raised.value).splitlines()
    assert cut.startswith("cut.onnx is cut off") and gone == "gone.onnx does not exist."
    assert good.startswith("good.onnx: --shapes: the model has no input 'z'")


def test_a_file_that_takes_too_much_memory_is_refused(tmp_path, export_service):
    empty_nodes = b"\x0a\x00" * (1 << 23)
    (tmp_path / "m.onnx").write_bytes(b"\x08\x08\x3a\x80\x80\x80\x08" + empty_nodes)
    service = ExportService(export_service.control, replace(export_service.options, memory=200 << 20))
    with pytest.raises(InputError, match=r"more memory to parse|nodes, which is the limit"):
        file_sources([tmp_path / "m.onnx"], CheckOptions(), service)
    service.close()


def test_an_unchanged_file_needs_no_worker_and_neither_onnx_nor_numpy(tmp_path, export_file):
    path = networks.simple(tmp_path / "m.onnx")
    export_file(path)
    assert subprocess.check_output([sys.executable, "-c", WITHOUT_WORKERS, path], text=True) == "Relu\n"


def test_validating_a_file_does_not_import_onnx_ir(tmp_path):
    inspect = "from trtmatrix.sources.file_tasks import inspect_file; inspect_file(sys.argv[1], 'm', {})"
    program = f"import sys; {inspect}; sys.exit('onnx_ir' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, networks.simple(tmp_path / "m.onnx")], check=True)


def test_a_change_to_the_file_or_its_weights_is_noticed(tmp_path, export_file):
    path = networks.simple(tmp_path / "m.onnx")
    export_file(path)
    networks.simple(path, "y = Add(x, w)", external=True, w=np.ones((4, 16), np.float32))
    assert export_file(path).workload.operators == ("Add",)
    (tmp_path / "m.onnx.data").write_bytes(bytes(100))
    with pytest.raises(InputError, match="cut off"):
        export_file(path)
