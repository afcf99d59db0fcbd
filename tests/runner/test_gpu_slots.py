import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from trtmatrix.environments.gpus import Gpu
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import StoppedError
from trtmatrix.runner.gpu_slots import GpuSlots

GPUS = [Gpu(f"GPU-{number}", "Any", "9.0", 1 << 30, "580") for number in range(2)]
FOR_EVER = 1e6


def visit(gpu_slots):
    with gpu_slots.take() as gpu:
        return gpu


def test_a_cell_in_its_exclusive_time_keeps_its_gpu_and_no_other():
    gpu_slots = GpuSlots(GPUS, RunControl(), FOR_EVER)
    with ThreadPoolExecutor() as threads, gpu_slots.take() as first:
        with gpu_slots.take() as second:
            third = threads.submit(visit, gpu_slots)
            assert first != second
            assert not wait([third], 0.3).done
        assert third.result() == second


def test_a_cell_that_has_used_its_exclusive_time_is_joined():
    gpu_slots = GpuSlots(GPUS[:1], RunControl(), 0.05)
    with gpu_slots.take() as gpu:
        assert visit(gpu_slots) == gpu


def test_waiting_ends_with_the_run_and_holds_up_nobody():
    control = RunControl()
    gpu_slots = GpuSlots(GPUS[:1], control, FOR_EVER)
    with gpu_slots.take():
        threading.Timer(0.1, control.stop).start()
        with pytest.raises(StoppedError):
            visit(gpu_slots)
    assert visit(gpu_slots) == GPUS[0]
