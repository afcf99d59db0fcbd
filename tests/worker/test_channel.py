"""How the main process refers to the worker's functions."""

import os
import subprocess
import sys

from trtmatrix.worker import channel, exporter, job, target


def test_functions_of_the_worker_package_are_named_relative_to_it():
    assert channel.function_name(target.run_cell) == job.RUN_CELL == ".target:run_cell"
    assert channel.function_name(target.identify) == job.IDENTIFY
    assert channel.function_name(exporter.export) == ".exporter:export"
    assert channel.function_name(os.getenv) == "os:getenv"


def test_the_runner_and_the_exporter_requests_import_no_heavy_library():
    code = "import sys, trtmatrix.runner.local_executor, trtmatrix.worker.exporter; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "onnx", "torch", "tensorrt", "tensorrt_rtx"}.intersection(modules)
