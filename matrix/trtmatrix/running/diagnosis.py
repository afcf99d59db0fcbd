"""Finds, in what TensorRT logged, the line that names the cause and the node that it is about."""

from __future__ import annotations

import re
from typing import NamedTuple

from trtmatrix.environments.trouble import stage_log
from trtmatrix.vocabulary import Stage

MESSAGE_LIMIT = 1000

_ERROR_LINE = re.compile(
    r"^(?:\[[\d/ :-]+\] ?)?(?:\[TRT\] )?(?:\[[EF!]\]|\[TensorRT\] (?:INTERNAL )?ERROR:) +(?:\[TRT\] )?(.+)$",
    re.MULTILINE,
)
#: Error lines that only introduce or sum up the cause.
_FRAMING = re.compile(
    r"(\S+:\d+: )?(While parsing node|--- (Begin|End) node|(input|output|name|op_type|attribute|domain)\b ?[:{])"
    r"|Failed to parse onnx file|Parsing model failed|Engine (creation|set up) failed|Failed to create engine"
    r"|ERROR: \S+ In function \w+:$"
)
#: Where in TensorRT's source it was raised, which differs between front ends and says nothing to a user.
_ORIGIN = re.compile(r"^(?:\S+:\d+: )?(?:ERROR: \S+ In function \w+: (?:\[\d+\] )?)?(?:Error\[\d+\]: |\d+: )?")
#: For an operator that it never imports, the parser's whole message is "false". Only the function's name says more.
_BARE_REFUSAL = re.compile(r"In function (\w+):\s+\[\d+\] false\b")
_NODE = re.compile(r'\bname: "([^"\n]*)"\s+op_type: "(\w+)"')
_NUMBERED_NODE = re.compile(r'While parsing node number \d+ \[(\w+)(?: -> "([^"\n]*)")?')
_LAYER = re.compile(r"implementation for node (\S.*?)\.?\)?$|(\S+) (?:has no runners|requires foreign node)")


class Diagnosis(NamedTuple):
    #: Empty if no error was logged.
    message: str
    node: str | None
    operator: str | None


def diagnose(log: str, stage: Stage | None) -> Diagnosis:
    """Read the part of the log that belongs to the stage that failed."""
    section = stage_log(log, stage)
    errors = [line.strip() for line in _ERROR_LINE.findall(section)]
    causes = [_ORIGIN.sub("", line) for line in errors if not _FRAMING.match(line)]
    message = next(filter(None, causes), "")[:MESSAGE_LIMIT]
    if message == "false" and (checker := _BARE_REFUSAL.search(section)):
        message = f"{checker[1]} refuses every such node"
    if named := _NODE.search(section):
        return Diagnosis(message, named[1] or None, named[2])
    if numbered := _NUMBERED_NODE.search(section):
        return Diagnosis(message, numbered[2] or None, numbered[1])
    layer = _LAYER.search(message)
    return Diagnosis(message, (layer[1] or layer[2]) if layer else None, None)
