from contextlib import ExitStack

import pytest

from trtmatrix.environments.connection import WorkerPool


class Idler:
    is_alive = True

    def close(self):
        self.is_alive = False


def test_busy_workers_count_against_the_limit_and_the_longest_idle_goes():
    pool, idle = WorkerPool(3), [Idler(), Idler(), Idler()]
    for worker in idle:
        pool.put(worker)
    with ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(pool.lease(lambda worker: False, Idler))
        assert [worker.is_alive for worker in idle] == [False, False, True]
    assert idle[2].is_alive


def test_a_start_that_fails_takes_up_no_place():
    def refuse():
        raise OSError

    pool, worker = WorkerPool(1), Idler()
    with pytest.raises(OSError), pool.lease(lambda worker: False, refuse):
        pass
    pool.put(worker)
    assert worker.is_alive
