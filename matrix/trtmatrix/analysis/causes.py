"""When two failures are the same one."""

from __future__ import annotations

import re
from functools import lru_cache

from trtmatrix.store.records import Attempt

_INCIDENTAL = [
    (r"\{ForeignNode\[.*?(\]\}|$)", "{ForeignNode}"),
    (r"\(Unnamed Layer\* \d+\)( \[\w+\])?\w*", "_"),
    (r"\bError(?: Code |\[)\d+\]?:", ""),
    (r"\[[\w/.]+\.(?:cpp|cc|h|cu)::[^\]]*\]", ""),  # where TensorRT raised it
    (r"\bIn \w+ at \S+:\d+", ""),
    (r"[\w/.<>~-]*\.(?:cpp|cc|hpp|h|cu|py)(?::+\w+)*", ""),
    (r"(?<![\w])/[\w./:-]+", "_"),  # node and tensor names from the TorchScript exporter
    (r"\b(?:onnx::|node_)\w+|\b[A-Za-z]\w*_\d+\b", "_"),  # and from the others
    (r"\b0x[0-9a-f]+\b|(?<![A-Za-z\d])-?\d+(?:\.\d+)*(?:e[+-]?\d+)?%?", "#"),
    (r"#(?:\s*[,x]\s*#)+", "#"),
    (r"\s+", " "),
]
_PATTERNS = [(re.compile(pattern), replacement) for pattern, replacement in _INCIDENTAL]


@lru_cache(maxsize=8192)
def signature(message: str, node: str | None = None) -> str:
    """Return a message without what varies between models and builds: node names, line numbers, sizes."""
    if node:
        message = re.sub(rf"(?<!\w){re.escape(node)}(?!\w)", "_", message)
    for pattern, replacement in _PATTERNS:
        message = pattern.sub(replacement, message)
    return message.strip(" :")


def cause(attempt: Attempt) -> tuple[str, str, str]:
    """Return outcome, stage and cause. Two attempts ended in the same way if these are equal."""
    if not attempt.outcome.is_failure or attempt.outcome == "timeout":
        text = ""
    elif attempt.signal:
        text = attempt.signal
    elif attempt.silent:
        text = "wrong output"
    else:
        text = signature(attempt.message, attempt.node if attempt.node != attempt.operator else None)
    return attempt.outcome, attempt.stage or "", text
