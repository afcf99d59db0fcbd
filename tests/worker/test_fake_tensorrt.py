"""The fake misbehaves as asked, and the worker reports each fault with its stage. Other tests rely on both."""

import json
import os
import subprocess
import sys

import numpy as np
import psutil
import pytest

import fake_tensorrt
from fake_tensorrt import Fault
from trtmatrix.environments.gpus import BOOT
from worker.worker_client import Target, graph

NEG = graph("g (float[4] x) => (float[4] y) { y = Neg(x) }")
ABS = graph("g (float[4] x) => (float[4] y) { y = Abs(x) }")
X = {"x": np.float32([1000, 500, 0.5, 0.25])}


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """One worker for the faults that leave it alive. They are set afresh for each cell."""
    folder = tmp_path_factory.mktemp("trt")
    with Target(fake_tensorrt.make(folder)) as target:

        def run(fault, model=NEG):
            fake_tensorrt.make(folder, faults={"Neg": fault})
            return target.run(model, X)

        yield run


def test_the_gpus_come_from_the_variables(tmp_path):
    def listed(gpus, **more):
        variables = os.environ | fake_tensorrt.gpu_variables(tmp_path, gpus) | more
        return json.loads(subprocess.check_output([sys.executable, BOOT, "gpus"], env=variables))

    two = [fake_tensorrt.Gpu(), fake_tensorrt.Gpu("Big one", "9.0", 80)]
    first, second = listed(two)[0]
    assert (second["name"], second["compute_capability"], second["memory"]) == ("Big one", "9.0", 80 << 30)
    assert first["uuid"] != second["uuid"]
    assert listed(two, CUDA_VISIBLE_DEVICES=second["uuid"])[0] == [second]
    assert "CUDA_ERROR_NO_DEVICE" in listed(0)[1]


def test_wrong_numbers_follow_the_operator(warm):
    assert warm("wrong").output("y").tolist() == [-1500, -750, -0.75, -0.375]
    assert warm("wrong", ABS).output("y").tolist() == [1000, 500, 0.5, 0.25]
    assert warm("wrong-small").output("y").tolist() == [-1000, -500, 0, 0]
    assert np.isnan(warm("nan").output("y")).all()


def test_an_output_that_is_never_written_holds_poison(warm):
    warm([])
    assert (warm("unwritten").output("y") > 1e30).all()


@pytest.mark.parametrize("kind", ["reject", "raise"])
@pytest.mark.parametrize("stage", ["parse", "build", "load", "run"])
def test_a_rejection_has_its_stage_and_cause(warm, kind, stage):
    cell = warm(Fault(kind, stage, message="no such luck"))
    assert cell.rejection
    assert cell.reply.healthy
    assert cell.response.stage == stage
    assert "no such luck" in cell.cause


def test_a_renamed_output_is_refused_at_load(warm):
    cell = warm("rename")
    assert (cell.response.stage, cell.rejection) == ("load", "output 'y' is missing from the engine")


def test_a_fault_can_strike_once(warm):
    fault = Fault("gpu-out-of-memory", when="once")
    assert "out of memory" in warm(fault).cause
    assert warm(fault).output("y")[0] == -1000


def test_a_flood_of_bytes_does_not_disturb_the_reply(warm):
    assert warm(Fault("flood", amount=4)).output("y")[0] == -1000


def test_a_fault_can_wait_for_a_warm_worker(tmp_path):
    with Target(fake_tensorrt.make(tmp_path, faults={"Neg": Fault("wrong", when="warm")})) as target:
        assert [target.run(NEG, X).output("y")[0] for _ in range(2)] == [-1000, -1500]


def test_a_poisoned_context_is_not_healthy(tmp_path):
    with Target(fake_tensorrt.make(tmp_path, faults={"Neg": "poison"})) as target:
        cell = target.run(NEG, X)
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in cell.rejection
    assert not cell.reply.healthy


def test_a_crash_has_its_stage_and_takes_the_children_along(tmp_path):
    python = fake_tensorrt.make(tmp_path, faults={"Neg": ["child", Fault("segfault", "load")]})
    with Target(python) as target:
        response = target.run(NEG, X).response
    assert (response.signal, response.stage) == ("SIGSEGV", "load")
    (child,) = [event["child"] for event in fake_tensorrt.events(python) if event["stage"] == "child"]
    assert not psutil.pid_exists(child)


def test_a_hang_has_its_stage(tmp_path):
    with Target(fake_tensorrt.make(tmp_path, faults={"Neg": "hang"})) as target:
        target.run(ABS, X)
        response = target.run(NEG, X, timeout=2).response
    assert (response.ending, response.stage) == ("timeout", "build")
