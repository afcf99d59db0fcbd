"""Keeps workers running between cells, since starting one costs as much as twenty small cells."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from trtmatrix.environments.connection import Worker


class WorkerPool:
    """Workers of any environment. Above `limit`, which includes busy workers, the longest idle one is closed."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._idle: list[Worker] = []
        self._lent = 0
        self._lock = threading.Lock()

    @contextmanager
    def lease(self, is_suitable: Callable[[Worker], bool], start: Callable[[], Worker]) -> Iterator[Worker]:
        """Lend a suitable idle worker, or a new one from `start`. It returns to the pool only if it is still alive."""
        with self._lock:
            worker = next((each for each in reversed(self._idle) if is_suitable(each)), None)
            if worker is not None:
                self._idle.remove(worker)
            self._lent += 1
        try:
            self._make_room()
            worker = worker or start()
            yield worker
        except BaseException:
            if worker is not None:
                worker.close()
            raise
        finally:
            with self._lock:
                self._lent -= 1
        self.put(worker)

    def put(self, worker: Worker) -> None:
        if not worker.is_alive:
            worker.close()
            return
        with self._lock:
            self._idle.append(worker)
        self._make_room()

    def _make_room(self) -> None:
        with self._lock:
            surplus = self._idle.pop(0) if self._idle and len(self._idle) + self._lent > self._limit else None
        if surplus is not None:
            surplus.close()

    def close(self, chosen: Callable[[Worker], bool] = lambda worker: True) -> None:
        with self._lock:
            leaving = [worker for worker in self._idle if chosen(worker)]
            self._idle = [worker for worker in self._idle if worker not in leaving]
        with ThreadPoolExecutor() as closers:
            list(closers.map(Worker.close, leaving))
