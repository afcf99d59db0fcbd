import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from trtmatrix.environments.control import Control
from trtmatrix.environments.gpus import Gpu
from trtmatrix.errors import StoppedError
from trtmatrix.running.seats import Seats

GPUS = [Gpu(f"GPU-{number}", "Any", "9.0", 1 << 30, "580") for number in range(2)]
FOR_EVER = 1e6


def visit(seats):
    with seats.take() as gpu:
        return gpu


def test_a_cell_with_a_head_start_keeps_its_gpu_and_no_other():
    seats = Seats(GPUS, Control(), FOR_EVER)
    with ThreadPoolExecutor() as threads, seats.take() as first:
        with seats.take() as second:
            third = threads.submit(visit, seats)
            assert first != second
            assert not wait([third], 0.3).done
        assert third.result() == second


def test_a_cell_that_has_used_its_head_start_is_joined():
    seats = Seats(GPUS[:1], Control(), 0.05)
    with seats.take() as gpu:
        assert visit(seats) == gpu


def test_waiting_ends_with_the_run_and_holds_up_nobody():
    control = Control()
    seats = Seats(GPUS[:1], control, FOR_EVER)
    with seats.take():
        threading.Timer(0.1, control.stop).start()
        with pytest.raises(StoppedError):
            visit(seats)
    assert visit(seats) == GPUS[0]
