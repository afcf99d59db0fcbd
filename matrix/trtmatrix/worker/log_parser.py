"""Finds, in what TensorRT logged, the line that names the cause and the node that it is about.

It lives in the worker's package so that a reproducer reads a log as trtmatrix does.
"""

import re
from typing import Any, Dict, NamedTuple, Optional, Sequence, Tuple

from .channel import STAGE_MARK

MESSAGE_LIMIT = 2000

_ERROR_LINE = re.compile(
    r"^(?:\[[\d/ :-]+\] ?)?(?:\[TRT\] )?(?:\[[EF!]\]|\[TensorRT\] (?:INTERNAL )?ERROR:) +(?:\[TRT\] )?(.+)$",
    re.MULTILINE,
)
#: Error lines that only introduce or summarize the cause.
_CONTEXT_LINE = re.compile(
    r"(\S+:\d+: )?(While parsing node|--- (Begin|End) node|(input|output|name|op_type|attribute|domain)\b ?[:{])"
    r"|Failed to parse onnx file|Parsing model failed|Engine (creation|set up) failed|Failed to create engine"
    r"|ERROR: \S+ In function \w+:$"
)
#: Where in TensorRT's source it was raised, which differs between front ends and says nothing to a user.
_ORIGIN = re.compile(r"^(?:\S+:\d+: )?(?:ERROR: \S+ In function \w+: (?:\[\d+\] )?)?(?:Error\[\d+\]: |\d+: )?")
#: For an operator that it never imports, the parser's whole message is "false". Only the function's name says more.
_BARE_REJECTION = re.compile(r"In function (\w+):\s+\[\d+\] false\b")
_NODE = re.compile(r'\bname: "([^"\n]*)"\s+op_type: "(\w+)"')
_NUMBERED_NODE = re.compile(r'While parsing node number \d+ \[(\w+)(?: -> "([^"\n]*)")?')
_LAYER = re.compile(r"implementation for node (\S.*?)\.?\)?$|(\S+) (?:has no runners|requires foreign node)")
_PROFILE_WARNING = re.compile(
    r"^(?:\[[\d/ :-]+\] ?)?(?:\[TRT\] )?(?:\[W\]|\[TensorRT\] WARNING:) +(?:\[TRT\] )?"
    r"(.*(?:\b[Pp]rofiles?\b|\bk(?:MIN|OPT|MAX)\b).*)$",
    re.MULTILINE,
)
_PROFILE_WARNINGS_KEPT = 3


class LoggedError(NamedTuple):
    #: Empty if no error was logged.
    message: str
    node: Optional[str]
    operator: Optional[str]


def shortened(text: str, limit: int = MESSAGE_LIMIT) -> str:
    """Cut the middle of a long message. TensorRT puts long node names first, and the sizes and the cause last."""
    if len(text) <= limit:
        return text
    tail = limit * 2 // 5
    return text[: limit - tail - 3] + "..." + text[len(text) - tail :]


def stage_log(log: str, stage: Optional[str]) -> str:
    """Return the log from the start of a stage on. An error that an earlier stage survived is not the cause."""
    return log.rpartition(STAGE_MARK.format(stage) + "\n")[2]


def find_error_pattern(
    cause: str, section: str, patterns: Sequence[Dict[str, Any]], has_gpu: bool
) -> Optional[Tuple[int, str]]:
    """Return the position of the first host error pattern that a failure matches, and the matching line."""
    for position, pattern in enumerate(patterns):
        for text in () if pattern["without_gpu"] and has_gpu else (cause, section if pattern["anywhere"] else ""):
            match = re.search(pattern["pattern"], text)
            if match:
                return position, shortened(text[text.rfind("\n", 0, match.start()) + 1 :].partition("\n")[0])
    return None


def find_logged_error(log: str, stage: Optional[str]) -> LoggedError:
    """Read the part of the log that belongs to the stage that failed."""
    section = stage_log(log, stage)
    errors = [line.strip() for line in _ERROR_LINE.findall(section)]
    causes = [_ORIGIN.sub("", line) for line in errors if not _CONTEXT_LINE.match(line)]
    message = shortened(next(filter(None, causes), ""))
    if errors and "In function importInput" in errors[0]:  # Any node in the log belongs to a later error.
        return LoggedError(message, None, None)
    checker, named, numbered = (pattern.search(section) for pattern in (_BARE_REJECTION, _NODE, _NUMBERED_NODE))
    if message == "false" and checker:
        message = f"{checker[1]} refuses every such node"
    if named:
        return LoggedError(message, named[1] or None, named[2])
    if numbered:
        return LoggedError(message, numbered[2] or None, numbered[1])
    layer = _LAYER.search(message)
    return LoggedError(message, (layer[1] or layer[2]) if layer else None, None)


def profile_warnings(log: str) -> Tuple[str, ...]:
    """TensorRT builds an engine whose profile holds sizes that cannot run, and says so only in a warning."""
    found = sorted(set(_PROFILE_WARNING.findall(log)))[:_PROFILE_WARNINGS_KEPT]
    return tuple(f"TensorRT warns: {shortened(line)}" for line in found)
