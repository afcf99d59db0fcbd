"""Shares GPUs between cells, and gives one to a single cell when it must be otherwise idle."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from trtmatrix.environments.control import Control
from trtmatrix.environments.gpus import Gpu


@dataclass
class _Device:
    gpu: Gpu | None
    users: int = 0
    #: Set from the moment that a cell wants it alone, so that newcomers cannot keep that cell waiting.
    reserved: bool = False


class Seats:
    def __init__(self, gpus: Sequence[Gpu], control: Control) -> None:
        self._devices = [_Device(gpu) for gpu in gpus] or [_Device(None)]
        self._control = control
        self._changed = threading.Condition()

    @contextmanager
    def take(self, *, alone: bool = False) -> Iterator[Gpu | None]:
        """Hold a place on the least busy GPU."""
        with self._changed:
            while all(each.reserved for each in self._devices):
                self._wait()
            device = min((each for each in self._devices if not each.reserved), key=lambda each: each.users)
            device.users += 1
            device.reserved = alone
        try:
            with self._changed:
                while alone and device.users > 1:
                    self._wait()
            yield device.gpu
        finally:
            with self._changed:
                device.users -= 1
                device.reserved = device.reserved and not alone
                self._changed.notify_all()

    def _wait(self) -> None:
        self._control.check()
        self._changed.wait(0.2)
