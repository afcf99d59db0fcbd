"""The support of each ONNX operator on each target, from the results of a suite."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from trtmatrix.enums import DEFAULT_VARIANT, Outcome, Stage
from trtmatrix.store.records import Result


class OperatorTestOutcome(StrEnum):
    """What one test says, its two forms taken together."""

    WRONG = "wrong"
    PASS = "pass"
    RAN = "ran"
    BUILT = "built"
    CRASHED = "crashed"
    REJECTED = "rejected"
    UNTESTED = "untested"

    @property
    def works(self) -> bool:
        return self in (OperatorTestOutcome.PASS, OperatorTestOutcome.RAN, OperatorTestOutcome.BUILT)

    @property
    def is_refusal(self) -> bool:
        return self in (OperatorTestOutcome.CRASHED, OperatorTestOutcome.REJECTED)


class SupportLevel(StrEnum):
    """What all the tests of an operator say."""

    #: At least one gave wrong numbers with no complaint, whatever the others did.
    WRONG = "wrong"
    SUPPORTED = "supported"
    #: All were accepted, but not all were run, or none was compared.
    UNCHECKED = "unchecked"
    PARTIAL = "partial"
    UNSUPPORTED = "unsupported"
    UNTESTED = "untested"


class OperatorTest(NamedTuple):
    """One test on one target."""

    answer: OperatorTestOutcome
    #: Whether it works only with constant axes and shapes, or an older opset, as real models have them.
    realistic_only: bool
    types: tuple[str, ...]
    results: Sequence[Result]

    @property
    def wrong_only_as_written(self) -> bool:
        """Whether it is silently wrong, and yet its realistic form gives the right numbers."""
        others = [_answer(result) for result in self.results if result.variant != DEFAULT_VARIANT]
        return self.answer is OperatorTestOutcome.WRONG and others == [OperatorTestOutcome.PASS]


class Support(NamedTuple):
    """Some tests of one operator on one target."""

    trials: list[OperatorTest]
    #: The cases of the corpus that are about the operator and work there. ONNX's tests can miss its usual form.
    cases: tuple[str, ...] = ()
    #: Those that are silently wrong there. The cause may lie in another of their nodes, so they change no level.
    wrong_cases: tuple[str, ...] = ()
    #: Those that the parser accepted and the host could not build, and which may therefore work.
    undecided_cases: tuple[str, ...] = ()

    @property
    def counts(self) -> Counter[OperatorTestOutcome]:
        return Counter(trial.answer for trial in self.trials)

    @property
    def working(self) -> int:
        return sum(trial.answer.works for trial in self.trials)

    @property
    def tested(self) -> int:
        return sum(trial.answer is not OperatorTestOutcome.UNTESTED for trial in self.trials)

    @property
    def level(self) -> SupportLevel:
        counts = self.counts
        if counts[OperatorTestOutcome.WRONG]:
            return SupportLevel.WRONG
        if not self.tested:
            return SupportLevel.UNTESTED
        if not self.working and not self.cases:
            return SupportLevel.UNTESTED if self.undecided_cases else SupportLevel.UNSUPPORTED
        if self.working < self.tested:
            return SupportLevel.PARTIAL
        return (
            SupportLevel.SUPPORTED
            if counts[OperatorTestOutcome.PASS] and not counts[OperatorTestOutcome.BUILT]
            else SupportLevel.UNCHECKED
        )

    @property
    def wrong_only_as_written(self) -> bool:
        wrong = [trial for trial in self.trials if trial.answer is OperatorTestOutcome.WRONG]
        return bool(wrong) and all(trial.wrong_only_as_written for trial in wrong)

    @property
    def working_types(self) -> list[str]:
        """The types of the tests that work, commonest first, less those of a test that is silently wrong."""
        wrong = {name for trial in self.trials if trial.answer is OperatorTestOutcome.WRONG for name in trial.types}
        found = Counter(name for trial in self.trials if trial.answer.works for name in trial.types)
        return sorted(found.keys() - wrong, key=lambda name: (-found[name], name))

    @property
    def fails_only_for_types(self) -> bool:
        """Whether each test that fails has a type that no working test has."""
        working = set(self.working_types)
        failing = (trial for trial in self.trials if trial.answer.is_refusal)
        return not any(working.issuperset(trial.types) for trial in failing)

    def by_type(self) -> dict[str, Support]:
        names = sorted({name for trial in self.trials for name in trial.types})
        return {name: Support([trial for trial in self.trials if name in trial.types]) for name in names}


class TargetKey(NamedTuple):
    column: str
    gpu: str | None


def operator_support(results: Iterable[Result]) -> dict[str, dict[TargetKey, Support]]:
    """Gather the newest results of suite cells by operator. A test with no operator of its own is left out.

    A test that ran in one place counts as untested in the others, so that half a run cannot pass for a whole one.
    """
    tests: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    cases: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        for operator in result.export.triggers if result.export else ():
            if result.suite:
                tests[operator][result.case].append(result)
            else:
                cases[operator].append(result)
    return {name: _support(tests[name].values(), cases[name]) for name in sorted(tests, key=str.lower)}


def _support(tests: Collection[list[Result]], cases: Collection[Result]) -> dict[TargetKey, Support]:
    places = dict.fromkeys(TargetKey(result.column, result.gpu) for results in tests for result in results)
    found = {place: _from_cases([each for each in cases if (each.column, each.gpu) == place]) for place in places}
    for results in tests:
        tried: dict[TargetKey, list[Result]] = defaultdict(list)
        for result in results:
            tried[TargetKey(result.column, result.gpu)].append(result)
        forms = len({result.variant for result in results})
        types = tuple(sorted({name for result in results if result.export for name in result.export.types}))
        for place, support in found.items():
            support.trials.append(_trial(tried[place], forms, types))
    return found


def _from_cases(results: Collection[Result]) -> Support:
    """Return what the cases about an operator show in one place, with no tests yet."""
    return Support(
        [],
        cases=_names(each for each in results if each.outcome.is_success and _answer(each).works),
        wrong_cases=_names(each for each in results if _answer(each) is OperatorTestOutcome.WRONG),
        undecided_cases=_names(filter(_is_undecided, results)),
    )


def _names(results: Iterable[Result]) -> tuple[str, ...]:
    return tuple(sorted({result.case for result in results}))


def _is_undecided(result: Result) -> bool:
    # A case with builder settings of its own is also skipped where the release lacks one of them.
    is_skipped = result.outcome is Outcome.SKIPPED and not result.case_settings
    return is_skipped and result.verdict.cleared(Stage.PARSE) and not result.trigger_absent


def _trial(results: list[Result], forms: int, types: tuple[str, ...]) -> OperatorTest:
    answers = [_answer(result) for result in results] + [OperatorTestOutcome.UNTESTED] * (forms - len(results))
    answer = next(each for each in OperatorTestOutcome if each in answers)
    if answer.is_refusal and OperatorTestOutcome.UNTESTED in answers:
        answer = OperatorTestOutcome.UNTESTED  # The other form may well work.
    refused_as_written = any(_answer(result).is_refusal for result in results if result.variant == DEFAULT_VARIANT)
    return OperatorTest(answer, answer.works and refused_as_written, types, results)


def _answer(result: Result) -> OperatorTestOutcome:
    verdict = result.target_verdict
    if verdict is None or not verdict.outcome.is_finding or result.trigger_absent or verdict.is_models_fault:
        return OperatorTestOutcome.UNTESTED
    if verdict.outcome.is_success:
        return OperatorTestOutcome(verdict.outcome)
    if verdict.silent:
        return OperatorTestOutcome.WRONG
    return OperatorTestOutcome.REJECTED if verdict.outcome is Outcome.FAIL else OperatorTestOutcome.CRASHED
