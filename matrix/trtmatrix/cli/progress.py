"""Opens a command's session, which shows its progress and stops in order on Ctrl-C, SIGTERM and SIGHUP."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from trtmatrix.cli.console import open_console, print_problems, say, short_verdict
from trtmatrix.config.case import CaseFile
from trtmatrix.config.catalog import Catalog, load_catalog
from trtmatrix.environments.run_control import RUNNING, RunControl
from trtmatrix.formats.cells import cell_name
from trtmatrix.logs import one_line
from trtmatrix.report.site import write_site
from trtmatrix.session import Listener, Session
from trtmatrix.store.records import Result
from trtmatrix.store.store import Store
from trtmatrix.workflows.selection import parse_size

_ACTIVITIES_SHOWN = 8
#: Beyond this many cells, a log gets a line every few seconds instead of one for each cell.
_CELLS_LISTED = 500
_SECONDS_BETWEEN_LINES = 5
#: A log names each step that has taken this long.
_SLOW_STEP_SECONDS = 2
#: During long work, the lines of a log may be this fraction of its time apart, up to a minute.
_SILENT_FRACTION = 0.1


@contextmanager
def open_session(
    catalog: Catalog | None = None,
    *,
    jobs: int | None = None,
    time_budget: float | None = None,
    memory: str | None = None,
    remove_images: bool = False,
) -> Iterator[Session]:
    """Without a `catalog`, load the catalogue and print the mistakes in its files."""
    if catalog is None:
        catalog = load_catalog()
        print_problems(catalog.problems.values())
    progress, cap = ProgressDisplay(), parse_size(memory)
    session = Session(catalog, progress, jobs=jobs, time_budget=time_budget, memory=cap, remove_images=remove_images)
    with stopping_on_signals(session.control), progress, session:
        yield session


def write_report(store: Store, cases: Mapping[str, CaseFile]) -> Path:
    """Write the site and return its front page. That takes seconds for a large store, so it shows progress."""
    with ProgressDisplay() as display, RunControl(report=display.activity).working_on("report", "writing the site"):
        return write_site(store, cases)


@dataclass
class _Activity:
    text: str
    #: When the work on its subject began, and when this step did.
    started: float
    changed: float
    is_logged: bool = False


class ProgressDisplay(Listener):
    """Writes to standard error: live in a terminal, and line by line in a log."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False)
        self._activities: dict[str, _Activity] = {}
        self._done = self._total = 0
        self._started = self._last_line = time.monotonic()
        self._live = Live(console=self._console, get_renderable=self._render, transient=True, redirect_stdout=False)
        self._ended = threading.Event()
        self._logger = threading.Thread(target=self._keep_logging, daemon=True)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        else:
            self._logger.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        if self._logger.is_alive():
            self._logger.join()
        self._live.stop()

    def activity(self, subject: str, text: str) -> None:
        if not text:
            self._activities.pop(subject, None)
            return
        known, now = self._activities.get(subject), time.monotonic()
        if known and known.text == text:
            return
        is_logged = known is None and text != RUNNING and not self._console.is_terminal
        self._activities[subject] = _Activity(text, known.started if known else now, now, is_logged)
        if is_logged:
            self.progress(f"{subject}: {text}")

    def cell_done(self, result: Result | None, total: int | None = None) -> None:
        if total is None:
            if result is not None:
                self.progress(f"{cell_name(result)}: {short_verdict(result.verdict)}")
            return
        self._total = total
        self._done += result is not None
        if result is None or result.reused or result.export is None or self._console.is_terminal:
            return
        if total <= _CELLS_LISTED or self._is_time_for_a_line():
            self.progress(f"[{self._done}/{total}] {cell_name(result)}: {short_verdict(result.verdict)}")

    def progress(self, text: str) -> None:
        self._last_line = time.monotonic()
        self._console.print(Text(one_line(text)), soft_wrap=True)

    def note(self, text: str, *, is_warning: bool = False) -> None:
        say(open_console(), text, "yellow" if is_warning else "dim")

    def log_slow_work(self, now: float) -> None:
        """Name each step that has become slow. After a silence, name the oldest work that is still going on."""
        activities = list(self._activities.items())
        for subject, activity in activities if self._total <= _CELLS_LISTED else ():
            if not activity.is_logged and now - activity.changed >= _SLOW_STEP_SECONDS:
                activity.is_logged = True
                self.progress(f"{subject}: {activity.text} ({now - activity.started:.0f} s)")
                self._last_line = now
        oldest = min(activities, key=lambda each: each[1].started, default=None)
        seconds = now - (oldest[1].started if oldest else self._started)
        if now - self._last_line > min(max(_SECONDS_BETWEEN_LINES, seconds * _SILENT_FRACTION), 60):
            work = f"{oldest[0]}: {oldest[1].text}" if oldest else "still working"
            self.progress(f"{work} ({seconds:.0f} s)" + f", and {len(activities) - 1} more" * (len(activities) > 1))
            self._last_line = now

    def _keep_logging(self) -> None:
        while not self._ended.wait(0.1):
            self.log_slow_work(time.monotonic())

    def _is_time_for_a_line(self) -> bool:
        return time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES

    def _render(self) -> RenderableType:
        now = time.monotonic()
        lines = [
            f"{now - each.started:4.0f} s  {subject}: {each.text}"
            for subject, each in list(self._activities.items())[:_ACTIVITIES_SHOWN]
        ]
        bar = Table.grid(padding=(0, 1))
        count = f"{self._done}/{self._total} cells, " if self._total else ""
        bar.add_row(ProgressBar(self._total or None, self._done, width=40), f"{count}{now - self._started:.0f} s")
        return Group(*(Text(one_line(line), "dim", no_wrap=True, overflow="ellipsis") for line in lines), bar)


@contextmanager
def stopping_on_signals(control: RunControl) -> Iterator[None]:
    """Python runs a handler in the main thread, but does not wake that thread if the system gave the signal to another.

    The main thread could then sleep until a build ends, so a separate thread listens too.
    """
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    reader, writer = os.pipe()
    os.set_blocking(writer, False)

    def listen() -> None:
        with open(reader, "rb", buffering=0) as stream:
            while arrived := stream.read(1):
                if arrived[0] in numbers:
                    control.stop()

    threading.Thread(target=listen, daemon=True).start()
    with ExitStack() as stack:
        stack.callback(os.close, writer)
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer))
        for number in numbers:
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: control.stop()))
        yield
