"""Finds the cases of the corpus that are known to fail as a user's model did."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from trtmatrix.analysis.expectations import describes
from trtmatrix.analysis.known_messages import has_telling_words, message_rules, trigger_sets
from trtmatrix.catalog.case import CaseFile
from trtmatrix.catalog.expectation import Expectation
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.versions import in_range
from trtmatrix.vocabulary import Outcome


class KnownCase(NamedTuple):
    case: str
    title: str
    #: False if only the operators, the release and the kind of failure agree, since there is no message to go by.
    same_message: bool
    #: What each does, by variant.
    workarounds: dict[str, str]
    link: str | None


def known_cases(result: Result, operators: Collection[str], cases: Mapping[str, CaseFile]) -> list[KnownCase]:
    """Return the cases with the same message, or else the cases that may be the same failure."""
    failure = result.target_verdict
    if failure is None or not failure.outcome.is_failure:
        return []
    found = []
    for name, case in cases.items():
        alike = [each for each in case.expect if _fails_alike(each, result, failure)]
        sure = [each for each in alike if _has_same_message(each, case, failure, operators)]
        if met := sure or [each for each in alike if _is_plausible(each, case, result, failure, operators)]:
            workarounds = {variant: form.description for variant, form in case.variants.items() if form.workaround}
            link = next(filter(None, (*(each.link for each in met), *case.links)), None)
            found.append(KnownCase(name, case.title, bool(sure), workarounds, link))
    return [each for each in found if each.same_message] or found


def _fails_alike(known: Expectation, result: Result, failure: Attempt) -> bool:
    return (
        known.product != "torch"
        # How wrong the numbers are depends on the rest of the model.
        and describes(known.model_copy(update={"error": None}), failure)
        and in_range(str(result.export.opset if result.export else ""), known.opsets)
    )


def _has_same_message(known: Expectation, case: CaseFile, failure: Attempt, operators: Collection[str]) -> bool:
    culprits = _culprits(failure)
    text = " ".join([failure.message, *(culprits or operators)])
    has_triggers = any(each & culprits or each <= set(operators) for each in trigger_sets(case, known))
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
        return has_telling_words(known, failure.message)
    if culprits := _culprits(failure):
        return any(each & culprits for each in triggers)
    says_no_cause = failure.silent or failure.outcome is not Outcome.FAIL
    return says_no_cause and any(each <= set(operators) for each in triggers)


def _culprits(failure: Attempt) -> set[str]:
    return set(filter(None, (failure.operator, *failure.unsupported)))
