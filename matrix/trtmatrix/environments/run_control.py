"""Cancellation and progress reports for long-running work."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from trtmatrix.errors import StoppedError


@dataclass
class RunControl:
    """Shared by every thread of a run."""

    #: A value of `time.monotonic()`.
    deadline: float | None = None
    #: Takes a subject, such as a target's name, and what is happening to it. An empty text means that it is done.
    report: Callable[[str, str], None] = lambda subject, activity: None
    _stop: threading.Event = field(default_factory=threading.Event)

    @classmethod
    def within(cls, seconds: float | None) -> RunControl:
        return cls(deadline=None if seconds is None else time.monotonic() + seconds)

    def stop(self) -> None:
        self._stop.set()

    @property
    def stopped(self) -> bool:
        return self._stop.is_set() or (self.deadline is not None and time.monotonic() >= self.deadline)

    def check(self) -> None:
        """Raise `StoppedError` if it is time to stop. Every wait calls this a few times a second."""
        if self.stopped:
            raise StoppedError

    def sleep(self, seconds: float) -> None:
        self._stop.wait(seconds)
        self.check()
