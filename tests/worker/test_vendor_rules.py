"""What NVIDIA's source and documents demand of a program that drives TensorRT."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import fake_tensorrt
from support.fake_gpu_project import verdicts
from trtmatrix.config.catalog import load_catalog
from trtmatrix.environments.gpus import BOOT
from trtmatrix.environments.host_errors import reclassify
from trtmatrix.verdict.attempt import Attempt
from worker.frontend_checks import NEG, X
from worker.worker_client import Target, graph

ENGINE_FIRST = """
import sys, tensorrt as trt
engine = trt.Runtime(trt.Logger()).deserialize_cuda_engine(open(sys.argv[1], "rb").read())
context = engine.create_execution_context()
del engine
"""


@pytest.mark.parametrize(("version", "code"), [("7.2.3.4", -6), ("8.0.1.6", 0)])
def test_before_8_a_context_must_be_destroyed_before_its_engine(tmp_path, version, code):
    python = fake_tensorrt.make(tmp_path, version)
    with Target(python) as target:
        assert [target.run(NEG, X).reply.healthy for _ in range(2)] == [True, True]
        engine = target.worker.scratch / "model.engine"
        assert subprocess.run([python, "-c", ENGINE_FIRST, engine]).returncode == code


def test_tensorrt_6_with_its_own_parser_is_skipped_and_not_nightly(fake_gpu):
    fake_gpu.install(version="6.0.1.5")
    fake_gpu.cases("Abs")
    finished = fake_gpu.run()
    assert (verdicts(finished), "6.0-full-dims" in finished.text) == ({"Abs": ("skipped", None)}, True)
    assert "ngc-19.10" not in load_catalog().profiles["nightly"].targets


def test_a_version_compatible_engine_gets_the_plugins_and_layers_that_it_needs(tmp_path):
    norm = graph("g (float[1,1,4] x) => (float[1,1,4] y) <float[1] k = {1}> { y = InstanceNormalization(x, k, k) }")
    boxes = """g (float[1,1,4,4] x) => (float[1,1,1,1] y) <float[1,4] box = {0, 0, 2, 2}, int64[1] image = {0}>
        { y = RoiAlign(x, box, image) }"""
    with Target(fake_tensorrt.make(tmp_path, "8.6.1.6")) as target:
        for model, shape in ((norm, (1, 1, 4)), (graph(boxes), (1, 1, 4, 4))):
            cell = target.run(model, {"x": np.ones(shape, np.float32)}, settings={"version_compatible": True})
            assert cell.reply.outputs, cell.response.log


def test_nms_is_not_called_unsupported_where_a_plugin_imports_it(tmp_path):
    model = graph("g (float[1,1,4] x) => (int64[n,3] y) { s = custom.Mine(x)  y = NonMaxSuppression(x, s) }")
    with Target(fake_tensorrt.make(tmp_path, "8.4.1.5")) as target:
        assert target.run(model, {"x": np.ones((1, 1, 4), np.float32)}).reply.unsupported_operators == ["Mine"]


def test_a_mig_instance_is_named_as_one(tmp_path):
    gpus = [fake_tensorrt.Gpu("A100"), fake_tensorrt.Gpu("A100 MIG 1g.5gb")]
    variables = os.environ | fake_tensorrt.gpu_variables(tmp_path, gpus)
    listed = json.loads(subprocess.check_output([sys.executable, BOOT, "gpus"], env=variables))[0]
    assert [gpu["uuid"][:6] for gpu in listed] == ["GPU-00", "MIG-01"]


@pytest.mark.parametrize(
    ("message", "outcome", "advice"),
    [
        ("libtorch_cpu.so: cannot enable executable stack as shared object requires", "error", "glibc 2.41"),
        ("The engine does not support the current compute capability 7.5", "skipped", "this GPU"),
        ("Networks with BF16 precision require hardware with BF16 support", "skipped", "8.0"),
    ],
)
def test_what_the_host_lacks_is_not_blamed_on_tensorrt(message, outcome, advice):
    failure = Attempt(outcome="fail", stage="build", message=message, log=message)
    verdict = reclassify(failure, load_catalog().signs, has_gpu=True)
    assert (verdict.outcome, advice in verdict.advice) == (outcome, True)
