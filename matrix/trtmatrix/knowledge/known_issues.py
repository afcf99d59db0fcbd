"""Finds the known case that matches a failure, with rules made from the message patterns of the cases' expectations.

An expectation only has to distinguish the failures of its own case, so its pattern may be as loose as ``.``. A rule
is applied to any user's message, so it must be specific. `trtmatrix check` applies the rules here, and the site's
search page gets them as data.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from trtmatrix.config.case import CaseFile, Expectation
from trtmatrix.enums import DEFAULT_VARIANT, Outcome
from trtmatrix.knowledge.expectations import describes
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.versions import in_range

#: A pattern with fewer literal characters than this is too loose to identify a case.
_MIN_LITERAL = 8
#: Words that unrelated failures share. A pattern that matches one of these lines is also too loose.
_COMMON_WORDS = (
    "[TRT] [E] Error Code 1: Internal Error (Assertion failed: the input tensor is not supported.)",
    "API Usage Error (Parameter check failed, condition: false) RuntimeError: Unsupported operator, invalid node",
    "While parsing node number 0. Failed to parse onnx file. Engine creation failed: Myelin CUDA error",
    "Failed to convert ONNX date type to TensorRT data type.",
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
    #: If there are any, the text must also contain one of them as a word.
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


def _matches_specific_pattern(expectation: Expectation, message: str) -> bool:
    """Say whether the message matches an alternative of the pattern that is not loose, ignoring operators."""
    patterns = _alternatives(expectation.message or "")
    return any(re.search(pattern, message) for pattern in patterns if not _is_loose(pattern, ()))


def _is_loose(pattern: str, triggers: Sequence[str]) -> bool:
    literal = sum(token.isalnum() or token == "_" for token in _TOKEN.findall(_FLAGS.sub("", pattern, count=1)))
    try:
        return literal < _MIN_LITERAL or any(re.search(pattern, text) for text in (*_COMMON_WORDS, *triggers))
    except re.error:  # It refers to a group of another alternative.
        return True


def _alternatives(pattern: str) -> Iterator[str]:
    """Split at each ``|`` that is outside any group. Flags at the start apply to every alternative."""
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


class KnownCase(NamedTuple):
    case: str
    title: str
    #: False if only the operators, the release and the kind of failure agree, and no message identifies the case.
    same_message: bool
    #: The description of each workaround, by variant.
    workarounds: dict[str, str]
    link: str | None


def known_cases(result: Result, operators: Collection[str], cases: Mapping[str, CaseFile]) -> list[KnownCase]:
    """Return the cases with the same message, or else the cases that may be the same failure."""
    failure = result.target_verdict
    if failure is None or not failure.outcome.is_failure:
        return []
    found = []
    for name, case in cases.items():
        alike = [each for each in case.own_failures if _fails_alike(each, result, failure)]
        certain = [each for each in alike if _has_same_message(each, case, failure, operators)]
        if matched := certain or [each for each in alike if _is_plausible(each, case, result, failure, operators)]:
            link = next(filter(None, (*(each.link for each in matched), *case.links)), None)
            found.append(KnownCase(name, case.title, bool(certain), case.workarounds, link))
    return [each for each in found if each.same_message] or found


def _fails_alike(known: Expectation, result: Result, failure: Attempt) -> bool:
    return (
        known.product != "torch"
        # The size of the error depends on the rest of the model.
        and describes(known.model_copy(update={"error": None}), failure)
        and in_range(str(result.export.opset if result.export else ""), known.opsets)
    )


def _has_same_message(known: Expectation, case: CaseFile, failure: Attempt, operators: Collection[str]) -> bool:
    named = _named_operators(failure)
    text = " ".join([failure.message, *(named or operators)])
    has_triggers = any(each & named or each <= set(operators) for each in trigger_sets(case, known))
    return not failure.silent and has_triggers and any(rule.matches(text) for rule in message_rules(case, known))


def _is_plausible(
    known: Expectation, case: CaseFile, result: Result, failure: Attempt, operators: Collection[str]
) -> bool:
    """With no message that identifies the case, the release and the operators must agree."""
    is_in_range = known.product == result.observed.product and in_range(result.observed.version, known.versions)
    if not is_in_range or known.precision not in (None, result.precision):
        return False
    triggers = list(filter(None, trigger_sets(case, known)))
    if not triggers:
        return _matches_specific_pattern(known, failure.message)
    if named := _named_operators(failure):
        return any(each & named for each in triggers)
    names_no_cause = failure.silent or failure.outcome is not Outcome.FAIL
    return names_no_cause and any(each <= set(operators) for each in triggers)


def _named_operators(failure: Attempt) -> set[str]:
    return set(filter(None, (failure.operator, *failure.unsupported)))
