"""The support of each ONNX operator on each target, from the results of a suite."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from trtmatrix.enums import DEFAULT_VARIANT, SWEEP, Outcome, Stage
from trtmatrix.store.records import Result

#: The sweep tries every type that ONNX allows. A refusal of any other type does not lower an operator's level.
_USUAL_TYPES = {"float", "float16", "int32", "int64", "bool"}


class OperatorTestOutcome(StrEnum):
    """The outcome of one test. Of the outcomes of its variants, the one listed first here counts."""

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
    def fails(self) -> bool:
        """Whether the test failed with an error, a crash or a hang. A silently wrong test does not count."""
        return self in (OperatorTestOutcome.CRASHED, OperatorTestOutcome.REJECTED)


_PRIORITY = tuple(OperatorTestOutcome)  # Iterating over an enum is slow.


class SupportLevel(StrEnum):
    """The summary of all the tests of an operator."""

    #: At least one test gave wrong outputs with no error, whatever the other tests did.
    WRONG = "wrong"
    SUPPORTED = "supported"
    #: Every test built, but some were not run, or none was compared with its reference.
    UNCHECKED = "unchecked"
    PARTIAL = "partial"
    UNSUPPORTED = "unsupported"
    UNTESTED = "untested"


class OperatorTest(NamedTuple):
    """One test on one target."""

    outcome: OperatorTestOutcome
    #: Whether only its constant-input variant works. That variant has constant axes and shapes, or an older opset.
    realistic_only: bool
    types: tuple[str, ...]
    results: Sequence[Result]

    @property
    def is_wrong(self) -> bool:
        return self.outcome is OperatorTestOutcome.WRONG

    @property
    def wrong_only_as_written(self) -> bool:
        """Whether its default variant is silently wrong and its constant-input variant passes."""
        others = [_outcome(result) for result in self.results if result.variant != DEFAULT_VARIANT]
        return self.is_wrong and others == [OperatorTestOutcome.PASS]


@dataclass(frozen=True)
class OperatorSupport:
    """The tests of one operator on one target, and the cases of the corpus that have the operator as a trigger."""

    tests: list[OperatorTest]
    #: The cases that work on the target. ONNX's tests can miss the way in which models usually use an operator.
    cases: tuple[str, ...] = ()
    #: The cases that are silently wrong. Another node may be the cause, so they do not change the level.
    wrong_cases: tuple[str, ...] = ()
    #: The cases that parse, and that the host could not build. They may work on another host.
    undecided_cases: tuple[str, ...] = ()
    #: The models of the operator sweep. Each counts for the type of its first input.
    generated: Sequence[OperatorTest] = ()
    #: The results of all those cases on the target.
    case_results: Collection[Result] = ()

    @cached_property
    def counted(self) -> list[OperatorTest]:
        """The tests and the generated models that decide the level."""
        usual = [each for each in self.generated if each.is_wrong or _USUAL_TYPES.issuperset(each.types)]
        return [*self.tests, *(usual or self.generated)]

    @cached_property
    def counts(self) -> Counter[OperatorTestOutcome]:
        return Counter(test.outcome for test in self.counted)

    @cached_property
    def working(self) -> int:
        return sum(test.outcome.works for test in self.counted)

    @cached_property
    def tested(self) -> int:
        return sum(test.outcome is not OperatorTestOutcome.UNTESTED for test in self.counted)

    @cached_property
    def results(self) -> list[Result]:
        return [result for test in (*self.tests, *self.generated) for result in test.results]

    @cached_property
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
        is_checked = counts[OperatorTestOutcome.PASS] and not counts[OperatorTestOutcome.BUILT]
        return SupportLevel.SUPPORTED if is_checked else SupportLevel.UNCHECKED

    @property
    def works_only_in_cases(self) -> bool:
        return self.level is SupportLevel.PARTIAL and not self.working

    @property
    def wrong_only_in_cases(self) -> bool:
        return bool(self.wrong_cases) and self.level is not SupportLevel.WRONG

    @property
    def wrong_only_as_written(self) -> bool:
        wrong = [test for test in self.counted if test.is_wrong]
        return bool(wrong) and all(test.wrong_only_as_written for test in wrong)

    @property
    def older_passing_opset(self) -> int | None:
        """Where `wrong_only_as_written`: the opset of the variants that pass, if it is older than the wrong ones'."""
        results = [result for test in self.tests if test.is_wrong for result in test.results]
        opsets = [(result.outcome.is_success, result.export.opset or 0) for result in results if result.export]
        passing, wrong = (max(opset for passed, opset in opsets if passed is wanted) for wanted in (True, False))
        return passing if passing < wrong else None

    @cached_property
    def working_types(self) -> list[str]:
        """The types of the tests that work, commonest first, without the types of any silently wrong test."""
        wrong = {name for test in self.counted if test.is_wrong for name in test.types}
        found = Counter(name for test in (*self.tests, *self.generated) if test.outcome.works for name in test.types)
        return sorted(found.keys() - wrong, key=lambda name: (-found[name], name))

    @property
    def fails_only_for_types(self) -> bool:
        """Whether each test that fails has a type that no working test has."""
        working = set(self.working_types)
        return not any(working.issuperset(test.types) for test in self.counted if test.outcome.fails)

    def by_type(self) -> dict[str, OperatorSupport]:
        return self._by_type

    @cached_property
    def _by_type(self) -> dict[str, OperatorSupport]:
        tests = defaultdict(list)
        for test in (*self.tests, *self.generated):
            for name in test.types:
                tests[name].append(test)
        return {name: replace(self._from_cases_with(name), tests=tests[name]) for name in sorted(tests)}

    def _from_cases_with(self, type_name: str) -> OperatorSupport:
        return _from_cases([each for each in self.case_results if each.export and type_name in each.export.types])


class TargetKey(NamedTuple):
    column: str
    gpu: str | None


SupportByTarget = Mapping[TargetKey, OperatorSupport]


def operator_support(results: Iterable[Result]) -> dict[str, SupportByTarget]:
    """Return each operator's support, from the newest result of each cell. A test with no trigger is left out.

    One of ONNX's tests that ran on one target counts as untested on the others, so that a partial run does not look
    complete. The sweep is often run in part, so its models count only where they have a verdict.
    """
    tests: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    cases: dict[str, list[Result]] = defaultdict(list)
    generated: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        for operator in result.export.triggers if result.export else ():
            if result.suite == SWEEP:
                generated[operator] += [result] * (_outcome(result) is not OperatorTestOutcome.UNTESTED)
            elif result.suite:
                tests[operator][result.case].append(result)
            else:
                cases[operator].append(result)
    names = sorted({*tests, *(name for name, own in generated.items() if own)}, key=str.lower)
    return {name: _support(tests[name].values(), generated[name], cases[name]) for name in names}


def most_tested_first(targets: SupportByTarget) -> list[tuple[TargetKey, OperatorSupport]]:
    """Order targets so that the first of each column represents it. A host with a GPU comes before one without."""
    return sorted(targets.items(), key=lambda item: (item[1].tested == 0, item[0].gpu is None, -item[1].tested))


def _support(
    tests: Collection[list[Result]], generated: Sequence[Result], cases: Collection[Result]
) -> SupportByTarget:
    models: dict[TargetKey, list[OperatorTest]] = {
        TargetKey(result.column, result.gpu): [] for results in tests for result in results
    }
    for result in generated:
        types: tuple[str, ...] = (str(result.export.features.get("the type")),) if result.export else ()
        models.setdefault(TargetKey(result.column, result.gpu), []).append(_test([result], 1, types))
    found = {
        target: replace(_from_cases([each for each in cases if (each.column, each.gpu) == target]), generated=own)
        for target, own in models.items()
    }
    for results in tests:
        by_target: dict[TargetKey, list[Result]] = defaultdict(list)
        for result in results:
            by_target[TargetKey(result.column, result.gpu)].append(result)
        variants = len({result.variant for result in results})
        types = tuple(sorted({name for result in results if result.export for name in result.export.types}))
        for target, support in found.items():
            support.tests.append(_test(by_target[target], variants, types))
    return found


def _from_cases(results: Collection[Result]) -> OperatorSupport:
    """Return what an operator's cases show on one target, with no tests yet."""
    return OperatorSupport(
        [],
        cases=_names(each for each in results if each.outcome.is_success and _outcome(each).works),
        wrong_cases=_names(each for each in results if _outcome(each) is OperatorTestOutcome.WRONG),
        undecided_cases=_names(filter(_is_undecided, results)),
        case_results=results,
    )


def _names(results: Iterable[Result]) -> tuple[str, ...]:
    return tuple(sorted({result.case for result in results}))


def _is_undecided(result: Result) -> bool:
    # A case with its own builder settings may have been skipped because the release lacks a setting.
    is_skipped = result.outcome is Outcome.SKIPPED and not result.case_settings
    return is_skipped and result.verdict.cleared(Stage.PARSE) and not result.trigger_absent


def _test(results: list[Result], variants: int, types: tuple[str, ...]) -> OperatorTest:
    outcomes = [_outcome(result) for result in results] + [OperatorTestOutcome.UNTESTED] * (variants - len(results))
    outcome = next(each for each in _PRIORITY if each in outcomes)
    if outcome.fails and OperatorTestOutcome.UNTESTED in outcomes:
        outcome = OperatorTestOutcome.UNTESTED  # The untested variant may work.
    default_fails = any(_outcome(result).fails for result in results if result.variant == DEFAULT_VARIANT)
    return OperatorTest(outcome, outcome.works and default_fails, types, results)


def _outcome(result: Result) -> OperatorTestOutcome:
    verdict = result.target_verdict
    if verdict is None or not verdict.outcome.is_conclusive or result.trigger_absent or verdict.is_models_fault:
        return OperatorTestOutcome.UNTESTED
    if verdict.outcome.is_success:
        return OperatorTestOutcome(verdict.outcome)
    if verdict.silent:
        return OperatorTestOutcome.WRONG
    return OperatorTestOutcome.REJECTED if verdict.outcome is Outcome.FAIL else OperatorTestOutcome.CRASHED
