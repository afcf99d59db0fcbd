"""Shares GPUs between cells, and gives a cell exclusive use of a GPU when it needs that."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from trtmatrix.environments.base import HostOptions
from trtmatrix.environments.gpus import Gpu
from trtmatrix.environments.run_control import RunControl

#: How long a cell has its GPU to itself. Builders take turns on a GPU, so small cells finish sooner one by one than in
#: parallel. A cell that runs longer than this is mostly compiling or starting its worker, and leaves the GPU free.
EXCLUSIVE_SECONDS = 1.0

_POLL_SECONDS = 0.1


def exclusive_seconds_for(gpus: Sequence[Gpu], options: HostOptions) -> float:
    return EXCLUSIVE_SECONDS if gpus and options.throttle else 0.0


@dataclass
class _Device:
    gpu: Gpu | None
    #: When each of the cells that use it started.
    arrivals: list[float] = field(default_factory=list)
    #: Set as soon as a cell asks for exclusive use, so that later cells cannot keep that cell waiting.
    reserved: bool = False


class GpuSlots:
    def __init__(self, gpus: Sequence[Gpu], control: RunControl, exclusive_seconds: float = 0.0) -> None:
        """A cell shares a GPU with others only after each of them has run there for `exclusive_seconds`."""
        self._devices = [_Device(gpu) for gpu in gpus] or [_Device(None)]
        self._control = control
        self._exclusive_seconds = exclusive_seconds
        self._line: deque[object] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def take(self, *, alone: bool = False) -> Iterator[Gpu | None]:
        """Hold a slot on the least busy GPU. Cells get their slots in the order in which they ask."""
        with self._changed:
            device, arrival = self._wait_for_turn(), time.monotonic()
            device.arrivals.append(arrival)
            device.reserved = alone
        try:
            with self._changed:
                while alone and len(device.arrivals) > 1:
                    self._wait()
            yield device.gpu
        finally:
            with self._changed:
                device.arrivals.remove(arrival)
                device.reserved = device.reserved and not alone
                self._changed.notify_all()

    def _wait_for_turn(self) -> _Device:
        ticket = object()
        self._line.append(ticket)
        try:
            while self._line[0] is not ticket or not (free := list(filter(self._has_room, self._devices))):
                self._wait()
            return min(free, key=lambda each: len(each.arrivals))
        finally:
            self._line.remove(ticket)
            self._changed.notify_all()

    def _has_room(self, device: _Device) -> bool:
        return not device.reserved and all(
            time.monotonic() - each >= self._exclusive_seconds for each in device.arrivals
        )

    def _wait(self) -> None:
        self._control.check()
        self._changed.wait(_POLL_SECONDS)
