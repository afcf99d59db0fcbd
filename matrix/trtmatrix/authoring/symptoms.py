"""Words what a failure looks like, as the keys of an expectation."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.signature import message_of
from trtmatrix.vocabulary import Outcome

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
