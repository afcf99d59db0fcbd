"""Turns the patterns of a case's expectations into the rules that find the case from an error message.

An expectation only has to tell its own case's failures apart, so its pattern may be as loose as ``.``. A rule is
tried on anybody's message. `trtmatrix check` applies the rules here, and the site's search page gets them as data.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from trtmatrix.catalog.case import CaseFile
from trtmatrix.catalog.expectation import Expectation
from trtmatrix.vocabulary import DEFAULT_VARIANT

#: A pattern that spells out fewer characters than this identifies nothing.
_LEAST_LITERAL = 8
#: Words that unrelated failures share. A pattern that one of these satisfies identifies nothing either.
_COMMON_WORDS = (
    "[TRT] [E] Error Code 1: Internal Error (Assertion failed: the input tensor is not supported.)",
    "API Usage Error (Parameter check failed, condition: false) RuntimeError: Unsupported operator, invalid node",
    "While parsing node number 0. Failed to parse onnx file. Engine creation failed: Myelin CUDA error",
    "killed by SIGSEGV (Segmentation fault), SIGABRT (Aborted), after: exception",
    "output 'y' differs in NaN or infinity, and has shape [1] in the engine and [2] in the model",
)
#: Messages that TensorRT gives for any operator that it lacks. They identify a case only together with the operator.
_FOR_ANY_OPERATOR = (
    "No importer registered for op: _. Attempting to import as plugin.",
    'creator && "Plugin not found, are the plugin name, version, and namespace correct?"',
    "getPluginCreator could not find plugin: _ version: 1",
    "_ has no runners that implement it",
    "Could not find any implementation for node {ForeignNode[_]}.",
)
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d*,?\d*\}|.", re.DOTALL)
_FLAGS = re.compile(r"(\(\?[a-z]+\))*")


class MessageRule(NamedTuple):
    #: Must be found in a line of the text.
    pattern: str
    #: If there are any, the text must also hold one of them as a word.
    operators: tuple[str, ...]

    def matches(self, text: str) -> bool:
        has_operator = not self.operators or not set(self.operators).isdisjoint(re.findall(r"\w+", text, re.ASCII))
        return has_operator and any(re.search(self.pattern, line) for line in text.split("\n"))


def trigger_sets(case: CaseFile, expectation: Expectation) -> list[set[str]]:
    """Return the operators that cause the failure, for each variant that the expectation covers."""
    names = (DEFAULT_VARIANT, *case.variants)
    covered = [name for name in names if any(fnmatchcase(name, glob) for glob in expectation.variants)]
    return [set(case.form(name).triggers) for name in covered]


def message_rules(case: CaseFile, expectation: Expectation) -> list[MessageRule]:
    """Return a rule for each alternative of the pattern that can identify the case. There may be none."""
    triggers = tuple(sorted(set().union(*trigger_sets(case, expectation))))
    rules = []
    for pattern in _alternatives(expectation.message or ""):
        if _is_loose(pattern, triggers):
            continue
        if not any(re.search(pattern, message) for message in _FOR_ANY_OPERATOR):
            rules.append(MessageRule(pattern, ()))
        elif triggers:
            rules.append(MessageRule(pattern, triggers))
    return rules


def has_telling_words(expectation: Expectation, message: str) -> bool:
    """Say whether the message satisfies an alternative that is not loose, whatever operator it is about."""
    patterns = _alternatives(expectation.message or "")
    return any(re.search(pattern, message) for pattern in patterns if not _is_loose(pattern, ()))


def _is_loose(pattern: str, triggers: Sequence[str]) -> bool:
    literal = sum(token.isalnum() or token == "_" for token in _TOKEN.findall(_FLAGS.sub("", pattern, count=1)))
    try:
        return literal < _LEAST_LITERAL or any(re.search(pattern, text) for text in (*_COMMON_WORDS, *triggers))
    except re.error:  # It refers to a group of another alternative.
        return True


def _alternatives(pattern: str) -> Iterator[str]:
    """Split at each ``|`` that is outside any group. Flags at the start hold for every alternative."""
    body = _FLAGS.sub("", pattern, count=1)
    flags, current, depth = pattern.removesuffix(body), "", 0
    for token in _TOKEN.findall(body):
        depth += (token == "(") - (token == ")")
        if token == "|" and depth == 0:
            yield flags + current
            current = ""
        else:
            current += token
    yield flags + current
