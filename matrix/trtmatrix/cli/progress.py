"""Shows how far a run has come, on standard error: live in a terminal, and line by line in a log."""

from __future__ import annotations

import time
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from trtmatrix.cli.words import short_verdict
from trtmatrix.formats.cells import cell_name
from trtmatrix.logs import one_line
from trtmatrix.store.records import Result

_ACTIVITIES_SHOWN = 8
#: Beyond this many cells, a log gets a line every few seconds instead of one for each cell.
_CELLS_LISTED = 500
_SECONDS_BETWEEN_LINES = 5


class Progress:
    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False)
        self._activities: dict[str, tuple[str, float]] = {}
        self._done = self._total = 0
        self._started = self._last_line = time.monotonic()
        self._live = Live(console=self._console, get_renderable=self._render, transient=True, redirect_stdout=False)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()

    def activity(self, subject: str, text: str) -> None:
        """Say what is happening to a subject. An empty text ends it. Called from any thread."""
        if not text:
            self._activities.pop(subject, None)
            return
        known = self._activities.get(subject)
        self._activities[subject] = (text, known[1] if known else time.monotonic())
        if not self._console.is_terminal and text != "running" and (known is None or self._is_time_for_a_line()):
            self.say(f"{subject}: {text}")

    def advance(self, result: Result | None, total: int) -> None:
        self._total = total
        self._done += result is not None
        if result is None or result.reused or result.export is None or self._console.is_terminal:
            return
        if total <= _CELLS_LISTED or self._is_time_for_a_line():
            self.say(f"[{self._done}/{total}] {cell_name(result)}: {short_verdict(result.verdict)}")

    def say(self, line: str) -> None:
        self._last_line = time.monotonic()
        self._console.print(Text(one_line(line)), soft_wrap=True)

    def _is_time_for_a_line(self) -> bool:
        return time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES

    def _render(self) -> RenderableType:
        now = time.monotonic()
        lines = [
            Text(one_line(f"{now - since:4.0f} s  {subject}: {text}"), "dim", no_wrap=True, overflow="ellipsis")
            for subject, (text, since) in list(self._activities.items())[:_ACTIVITIES_SHOWN]
        ]
        bar = Table.grid(padding=(0, 1))
        count = f"{self._done}/{self._total} cells, " if self._total else ""
        bar.add_row(ProgressBar(self._total or None, self._done, width=40), f"{count}{now - self._started:.0f} s")
        return Group(*lines, bar)
