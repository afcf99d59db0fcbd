"""The command lines that `check` and `fix` print, and the engine files that `check` saved."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from trtmatrix.cli.console import say
from trtmatrix.logs import printable
from trtmatrix.store.records import CellId, Result
from trtmatrix.workflows.engines import Engines


def print_trtexec_lines(console: Console, results: Sequence[Result], engines: Engines) -> None:
    lines, is_cached = [], False
    for result in results:
        if (engine := engines.by_cell.get(result.cell)) and engine.trtexec:
            export = (
                f" ({result.export.mode}, opset {result.export.opset})" if result.exporter and result.export else ""
            )
            lines.append((result.column + export, engine.trtexec))
            is_cached |= engine.is_cached
    print_commands(console, lines)
    if is_cached:
        say(console, "  trtmatrix made that graph, and keeps it in its cache. --save-engine DIR copies it out.", "dim")


def print_fix_commands(console: Console, results: Sequence[Result], commands: Mapping[CellId, Sequence[str]]) -> None:
    for line in dict.fromkeys(shlex.join(commands[each.cell]) for each in results if each.cell in commands):
        say(console, "  A rewrite may repair it. To try that, and to prove the result:")
        print_command(console, line)


def print_commands(console: Console, lines: Iterable[tuple[str, str]]) -> None:
    """Take each column with its trtexec line. Print each distinct line once."""
    columns: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for column, line in lines:
        columns[line][column] = None
    for line, names in columns.items():
        say(console, f"  The matching trtexec line for {', '.join(names)}:", "dim")
        print_command(console, line)


def print_command(console: Console, line: str) -> None:
    """Print a line whole and unfolded, so that it can be copied."""
    console.print(Text(f"      {printable(line)}"), soft_wrap=True)


def print_saved(console: Console, engines: Engines, folder: Path) -> None:
    for path in engines.files:
        say(console, f"Saved {path}")
    if not any(engine.path for engine in engines.by_cell.values()):
        say(console, f"There is no engine to save in {folder}.", "yellow")
    for path in engines.stale:
        say(console, f"{path} is from an earlier run. These results are not about it.", "yellow")
