"""Adds expectations to a case file, and leaves what is there as it is: comments, encoding and line ends."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Array

from trtmatrix.config.case import CaseFile, Expectation
from trtmatrix.config.toml_reader import byte_order_mark, decode, parse_toml, validate, with_plain_line_ends
from trtmatrix.enums import Outcome
from trtmatrix.errors import InputError
from trtmatrix.files import replacing
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import message_of


def as_toml(expectations: Sequence[Expectation]) -> str:
    return "\n".join(f"[[expect]]\n{tomlkit.dumps(_table(each))}" for each in expectations)


def add_expectations(path: Path, expectations: Sequence[Expectation]) -> None:
    """Raises InputError, and leaves the file as it was, if it cannot be written or would not read back."""
    try:
        data = path.read_bytes()
        edited = _with_expectations(decode(data, path), expectations)
        validate(CaseFile, parse_toml(edited, str(path)), path)
        mark, codec = byte_order_mark(data)
        if not os.access(path, os.W_OK):  # Replacing it would get round that.
            raise InputError(f"{path} is read-only.")
        with replacing(path.resolve()) as draft:
            draft.write_bytes(mark + edited.encode(codec))
            shutil.copymode(path, draft)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _with_expectations(text: str, expectations: Sequence[Expectation]) -> str:
    found = re.search(r"\r*\n|\r", text)
    line_end, plain = found[0] if found else "\n", with_plain_line_ends(text)
    document = tomlkit.parse(plain)
    listed = document.get("expect")
    if isinstance(listed, Array):  # Written as `expect = [...]`, which no `[[expect]]` may follow.
        for each in expectations:
            table = tomlkit.inline_table()
            table.update(_table(each))
            listed.append(table)
        return tomlkit.dumps(document).replace("\n", line_end)
    gap = "\n" * max(0, 2 - (len(plain) - len(plain.rstrip("\n"))))
    return text + (gap + as_toml(expectations)).replace("\n", line_end)


def _table(expectation: Expectation) -> dict[str, Any]:
    table = expectation.model_dump(mode="json", exclude_unset=True)
    pattern = table.get("message", "'")
    if "'" not in pattern and pattern.isprintable():  # In single quotes a backslash needs no second one.
        table["message"] = tomlkit.string(pattern, literal=True)
    return table


#: A pattern quotes this many stretches of a message at most, each of about this many characters at most.
_STRETCHES, _STRETCH_LENGTH = 3, 100


def has_band(attempt: Attempt) -> bool:
    """Say whether the failure is told by the size of its error, and not by a message."""
    return attempt.silent and attempt.error is not None


def error_band(errors: Sequence[float]) -> tuple[float, float]:
    """Leave a factor of two each way, since tactics and GPUs move a wrong answer a little."""
    return float(f"{min(errors) / 2:.2g}"), float(f"{max(errors) * 2:.2g}")


def message_pattern(attempt: Attempt) -> str | None:
    """Return a pattern for the line that names the cause, without its node names, line numbers and sizes."""
    message = attempt.message
    if has_band(attempt) or attempt.outcome is Outcome.TIMEOUT:
        return None
    if attempt.signal and attempt.signal in message:
        return _escaped(attempt.signal)
    words = list(re.finditer(r"\S+", message))
    lasting = message_of(attempt).split()
    blocks = SequenceMatcher(None, [word[0] for word in words], lasting, autojunk=False).get_matching_blocks()
    spans = [_span(words[start : start + size]) for start, _, size in blocks if size]
    longest = sorted(sorted(spans, key=lambda span: span[0] - span[1])[:_STRETCHES])
    pattern = ".*".join(_escaped(message[start:end]) for start, end in longest)
    return pattern if pattern and re.search(pattern, message) else f"^{_escaped(message)}$"


def _span(words: Sequence[re.Match[str]]) -> tuple[int, int]:
    start = words[0].start()
    return start, max(word.end() for word in words if word.start() - start < _STRETCH_LENGTH)


def _escaped(text: str) -> str:
    """`re.escape` would put a backslash before every space too, which nobody wants to read."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)
