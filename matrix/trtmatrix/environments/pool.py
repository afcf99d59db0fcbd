"""Keeps workers up between cells, since starting one costs as much as twenty small cells."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from trtmatrix.environments.connection import Worker


class WorkerPool:
    """Idle workers of any environments. Beyond `limit`, the one that has waited longest is closed."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._idle: list[Worker] = []
        self._lock = threading.Lock()

    @contextmanager
    def lease(self, suits: Callable[[Worker], bool], start: Callable[[], Worker]) -> Iterator[Worker]:
        """Lend an idle worker that `suits`, or one from `start`. It comes back only if it is still sound."""
        with self._lock:
            worker = next((each for each in reversed(self._idle) if suits(each)), None)
            if worker is not None:
                self._idle.remove(worker)
        worker = worker or start()
        try:
            yield worker
        except BaseException:
            worker.close()
            raise
        self.put(worker)

    def put(self, worker: Worker) -> None:
        with self._lock:
            if worker.is_alive:
                self._idle.append(worker)
                surplus = self._idle.pop(0) if len(self._idle) > self._limit else None
            else:
                surplus = worker
        if surplus is not None:
            surplus.close()

    def close(self, chosen: Callable[[Worker], bool] = lambda worker: True) -> None:
        with self._lock:
            leaving = [worker for worker in self._idle if chosen(worker)]
            self._idle = [worker for worker in self._idle if worker not in leaving]
        with ThreadPoolExecutor() as closers:
            list(closers.map(Worker.close, leaving))
