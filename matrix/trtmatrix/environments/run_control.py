"""Cancellation and progress reports for long-running work."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from trtmatrix.errors import StoppedError

#: The first text of routine work. A log shows such work only once it has taken a while.
RUNNING = "running"


@dataclass
class RunControl:
    """Shared by every thread of a run."""

    #: A value of `time.monotonic()`.
    deadline: float | None = None
    #: Takes a subject, such as a target's name, and what is happening to it. An empty text means that it is done.
    report: Callable[[str, str], None] = lambda subject, activity: None
    #: Takes a line that the user should see at once.
    announce: Callable[[str], None] = lambda line: None
    _stop: threading.Event = field(default_factory=threading.Event)
    _thread: threading.local = field(default_factory=threading.local)

    @classmethod
    def within(cls, seconds: float | None) -> RunControl:
        return cls(deadline=None if seconds is None else time.monotonic() + seconds)

    @contextmanager
    def working_on(self, subject: str, text: str = RUNNING) -> Iterator[None]:
        """Report routine work for as long as the block lasts. In this thread, `step` then refers to `subject`."""
        outer, self._thread.subject = getattr(self._thread, "subject", None), subject
        self.report(subject, RUNNING)
        try:
            self.step(text)
            yield
        finally:
            self._thread.subject = outer
            if outer != subject:
                self.report(subject, "")

    def step(self, text: str) -> None:
        """Say what this thread's work has come to, such as "building"."""
        if subject := getattr(self._thread, "subject", None):
            self.report(subject, text)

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
