"""What all commands share to print verdicts and lines, and to write a file that the user named."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from rich.console import Console
from rich.text import Text

from trtmatrix.enums import Outcome
from trtmatrix.errors import InputError
from trtmatrix.files import write_atomically
from trtmatrix.knowledge.changes import describe
from trtmatrix.logs import one_line, printable
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.worker.log_parser import MESSAGE_LIMIT

_WIDTH_OF_A_LOG = 200
#: A whole message fits, with the words around it.
_LONGEST_LINE = 2 * MESSAGE_LIMIT

STYLES = {
    Outcome.PASS: "green",
    Outcome.BUILT: "blue",
    Outcome.RAN: "cyan",
    Outcome.FAIL: "red",
    Outcome.CRASH: "red",
    Outcome.TIMEOUT: "red",
    Outcome.SKIPPED: "dim",
    Outcome.ERROR: "magenta",
}


def short_verdict(attempt: Attempt) -> str:
    """Such as ``pass 2e-06``, ``fail at parse`` or ``crash at build (SIGSEGV)``."""
    if attempt.outcome is Outcome.PASS and attempt.error is not None:
        return f"pass {attempt.error:.1e}" if attempt.error else "pass exactly"
    if attempt.outcome.is_failure and attempt.signal:
        return f"{describe(attempt)} ({attempt.signal})"
    if attempt.is_models_fault:
        return f"{describe(attempt)} (model)"
    return describe(attempt)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def open_console() -> Console:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_LOG
    return console


def print_problems(problems: Iterable[str]) -> None:
    """Print mistakes in case and catalogue files."""
    for problem in problems:
        Console(stderr=True).print(Text(f"Error: {printable(problem)}", "red"), soft_wrap=True)


def say(console: Console, line: str, style: str = "") -> None:
    """Print a line as it is: never as markup, and never folded."""
    indent = line[: len(line) - len(line.lstrip())]
    console.print(Text(indent + one_line(line, _LONGEST_LINE), style), soft_wrap=True)


def write_file(path: Path, text: str) -> None:
    try:
        write_atomically(path, text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
