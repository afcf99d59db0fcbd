"""Finds the cases of the corpus that are known to fail as a user's model did."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from trtmatrix.analysis.expectations import describes
from trtmatrix.catalog.case import CaseFile
from trtmatrix.catalog.expectation import Expectation
from trtmatrix.store.records import Attempt, Result
from trtmatrix.versions import in_range
from trtmatrix.vocabulary import DEFAULT_VARIANT


class KnownCase(NamedTuple):
    case: str
    title: str
    #: False if only the operators, the release and the kind of failure agree, since there is no message to go by.
    same_message: bool
    #: What each does, by variant.
    workarounds: dict[str, str]
    link: str | None


def known_cases(result: Result, operators: Collection[str], cases: Mapping[str, CaseFile]) -> list[KnownCase]:
    """Return the matching cases, the surest first."""
    failure = result.target_verdict
    if failure is None or not failure.outcome.is_failure:
        return []
    found = []
    for name, case in cases.items():
        met = [each for each in case.expect if _matches(each, case, result, failure, operators)]
        if met:
            workarounds = {variant: form.description for variant, form in case.variants.items() if form.workaround}
            link = next(filter(None, (*(each.link for each in met), *case.links)), None)
            found.append(
                KnownCase(name, case.title, any(_is_telling(each, failure) for each in met), workarounds, link)
            )
    return sorted(found, key=lambda each: not each.same_message)


def _matches(known: Expectation, case: CaseFile, result: Result, failure: Attempt, operators: Collection[str]) -> bool:
    # How wrong the numbers are depends on the rest of the model.
    if known.product == "torch" or not describes(known.model_copy(update={"error": None}), failure):
        return False
    if not in_range(str(result.export.opset if result.export else ""), known.opsets):
        return False
    names = [name for name in (DEFAULT_VARIANT, *case.variants) if any(fnmatchcase(name, g) for g in known.variants)]
    triggers = [set(case.form(name).triggers) for name in names]
    # Many messages, such as "Plugin not found", are the same for any operator.
    if culprits := {failure.operator, *failure.unsupported} - {None}:
        has_trigger = any(each & culprits for each in triggers)
    else:
        has_trigger = any(each and each <= set(operators) for each in triggers)
    if _is_telling(known, failure):
        return has_trigger or not (culprits or any(triggers))
    is_in_reach = known.product == result.observed.product and in_range(result.observed.version, known.versions)
    return has_trigger and is_in_reach and known.precision in (None, result.precision)


def _is_telling(known: Expectation, failure: Attempt) -> bool:
    return known.message is not None and not failure.silent and not failure.signal
