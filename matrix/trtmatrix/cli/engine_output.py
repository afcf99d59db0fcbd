"""What `check` prints about the engines that it built: their trtexec lines, and the files that it saved."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from trtmatrix.cli.console import say
from trtmatrix.logs import printable
from trtmatrix.store.records import Result
from trtmatrix.workflows.engines import Engines


def print_trtexec_lines(console: Console, results: Sequence[Result], engines: Engines) -> None:
    """Print each distinct line once, whole and unfolded, so that it can be copied."""
    columns: defaultdict[str, dict[str, None]] = defaultdict(dict)
    is_cached = False
    for result in results:
        if (engine := engines.by_cell.get(result.cell)) and engine.trtexec:
            export = (
                f" ({result.export.mode}, opset {result.export.opset})" if result.exporter and result.export else ""
            )
            columns[engine.trtexec][result.column + export] = None
            is_cached |= engine.is_cached
    for line, names in columns.items():
        say(console, f"  The matching trtexec line for {', '.join(names)}:", "dim")
        console.print(Text(f"      {printable(line)}"), soft_wrap=True)
    if is_cached:
        say(console, "  trtmatrix made that graph, and keeps it in its cache. --save-engine DIR copies it out.", "dim")


def print_saved(console: Console, engines: Engines, folder: Path) -> None:
    for path in engines.files:
        say(console, f"Saved {path}")
    if not any(engine.path for engine in engines.by_cell.values()):
        say(console, f"There is no engine to save in {folder}.", "yellow")
    for path in engines.stale:
        say(console, f"{path} is from an earlier run. These results are not about it.", "yellow")
