"""Derives the conditions under which each operator fails from the results of the operator sweep."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from trtmatrix.enums import SWEEP, Stage
from trtmatrix.knowledge.clause_search import ClauseSearch
from trtmatrix.knowledge.conditions import (
    Clause,
    Condition,
    Conditions,
    Evidence,
    Failure,
    MeasuredRelease,
    Value,
    is_type,
    must_be_measured,
)
from trtmatrix.knowledge.failure_groups import FailureGroup, SharedMessages, failure_of, group_failures
from trtmatrix.knowledge.merge_conditions import Rule, merged
from trtmatrix.logs import one_line
from trtmatrix.store.records import Features, Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import message_of
from trtmatrix.versions import release

#: This share of the models that meet a condition for wrong numbers may pass: an axis of size 1 hides many faults.
_LUCKY_PASSES = 0.25
_EXAMPLES, _FEW = 3, 5
#: With fewer models of an operator than this, a failure often fits several clauses equally well.
_FEW_MODELS = 20
_FEWEST_FOR_EVERY_FORM = 3
#: A release with less than this share of another release's results has only run a sample.
_MOST_OF_A_SAMPLE = 0.9
_SEVERITY: tuple[Failure, ...] = ("wrong", "crash", "fail")

#: Causes that all models of the sweep have and real models seldom have. No feature records them, so a node that
#: meets the other clauses is `unknown`.
_EXTRA_CLAUSES = {
    ("NonMaxSuppression", "wrong"): (Clause(feature="the lowest score", relation="in", values=("negative",)),),
    ("Constant", "fail"): (Clause(feature="the constant", relation="in", values=("an output of the model",)),),
}

_Found = dict[tuple[Failure, tuple[Clause, ...]], dict[str, Evidence]]


class _OperatorResults(NamedTuple):
    """Of one operator on one release."""

    results: Sequence[Result]
    search: ClauseSearch
    failures: Sequence[FailureGroup]


def derive_conditions(results: Iterable[Result]) -> Conditions:
    """`results` are the newest of each cell. ONNX's tests give no conditions, apart from missing operators."""
    measured = [each for each in results if _is_measured(each)]
    columns = _representative_columns(measured)
    cells: defaultdict[str, dict[str, _OperatorResults]] = defaultdict(dict)
    releases, messages, most = {}, {}, max(map(_count_swept, columns.values()), default=0)
    for target, own in columns.items():
        by_operator: defaultdict[str, list[Result]] = defaultdict(list)
        for result in sorted((each for each in own if _features(each)), key=lambda each: each.case):
            by_operator[_operator(result)].append(result)
        for operator, group in by_operator.items():
            search = ClauseSearch([_features(each) for each in group])
            cells[operator][target] = _OperatorResults(group, search, group_failures([*map(_verdict, group)]))
        releases[target] = _release(own, by_operator, is_sample=0 < _count_swept(own) < _MOST_OF_A_SAMPLE * most)
        swept = [cells[operator][target] for operator in by_operator]
        messages[target] = SharedMessages((each.search, each.failures) for each in swept)
    found: defaultdict[str, _Found] = defaultdict(lambda: defaultdict(dict))
    for operator, by_target in cells.items():
        # The releases with most results come first, so that a sample can confirm what they show.
        order = sorted(by_target.items(), key=lambda item: (item[1].results[0].gpu is None, -len(item[1].results)))
        for target, tried in order:
            known = list(found[operator])
            for failure, clauses, evidence in _conditions(tried, known, messages[target], releases[target]):
                found[operator][failure, clauses][target] = evidence
    for target, own in columns.items():
        # The parser does not read the builder's settings, so the other columns of the release count too.
        host = target, own[0].gpu, own[0].observed.version
        parsed = [each for each in measured if (each.target, each.gpu, each.observed.version) == host]
        for operator, evidence in _missing_operators(parsed):
            if target not in cells[operator]:
                found[operator]["fail", ()][target] = evidence
    return Conditions(
        releases=releases, by_operator={name: _ordered(name, found[name], releases) for name in sorted(found)}
    )


def _is_measured(result: Result) -> bool:
    verdict = result.target_verdict
    return bool(result.suite and result.frontend == "python" and verdict and verdict.outcome.is_conclusive)


def _representative_columns(results: Iterable[Result]) -> dict[str, list[Result]]:
    """For each target, take one column on one GPU: one that ran its engines, and then the one with most results."""
    columns: defaultdict[tuple[str, str, str | None], list[Result]] = defaultdict(list)
    for each in results:
        columns[each.target, each.column, each.gpu].append(each)

    def rank(own: list[Result]) -> tuple[object, ...]:
        swept = _count_swept(own)
        return swept > 0, own[0].observed.reach is Stage.COMPARE, swept, len(own), own[0].column

    best = {own[0].target: own for own in sorted(columns.values(), key=rank)}
    return dict(
        sorted(best.items(), key=lambda item: (item[1][0].observed.product, release(item[1][0].observed.version)))
    )


def _count_swept(results: Iterable[Result]) -> int:
    return sum(each.suite == SWEEP for each in results)


def _features(result: Result) -> Features:
    return result.export.features if result.export else {}


def _operator(result: Result) -> str:
    assert result.export is not None
    return result.export.triggers[0]


def _verdict(result: Result) -> Attempt:
    return result.attempts[result.chosen]


def _release(column: Sequence[Result], by_operator: dict[str, list[Result]], *, is_sample: bool) -> MeasuredRelease:
    example, observed = column[0], column[0].observed
    reach = Stage.COMPARE if observed.reach is Stage.COMPARE else Stage.BUILD
    working = {}
    for operator, results in sorted(by_operator.items()):
        values: defaultdict[str, set[Value]] = defaultdict(set)
        for result in (each for each in results if _verdict(each).cleared(reach)):
            for name, value in _features(result).items():
                values[name] |= {value} if must_be_measured(name, value) else set()
        if values:
            working[operator] = {name: tuple(sorted(seen)) for name, seen in sorted(values.items()) if seen}
    facts = observed.model_dump(include={"version", "unsupported_gpu"}) | {"product": observed.product or ""}
    facts |= {"is_sample": is_sample, "wrong_in_tests": _wrong_in_tests(column) if is_sample else {}}
    return MeasuredRelease(**facts, column=example.column, gpu=example.gpu, reach=reach, working=working)


def _wrong_in_tests(results: Iterable[Result]) -> dict[str, tuple[int, ...]]:
    opsets: defaultdict[str, set[int]] = defaultdict(set)
    for each in results:
        export = each.export
        if each.suite != SWEEP and export and export.triggers and failure_of(_verdict(each)) == "wrong":
            opsets[_operator(each)].add(export.opset or 0)
    return {operator: tuple(sorted(own)) for operator, own in sorted(opsets.items())}


def _conditions(
    tried: _OperatorResults,
    known: Sequence[tuple[Failure, tuple[Clause, ...]]],
    messages: SharedMessages,
    measured: MeasuredRelease,
) -> Iterator[tuple[Failure, tuple[Clause, ...], Evidence]]:
    results, search, failures = tried
    has_few, is_missing = len(results) < _FEW_MODELS, any(_verdict(each).unsupported for each in results)
    explained: defaultdict[Failure, int] = defaultdict(int)
    found: list[Rule] = []
    for failure, stage, message, failing, working in failures:
        if has_few and not (working or is_missing) and failing.bit_count() < _FEWEST_FOR_EVERY_FORM:
            continue
        is_about_types = measured.is_sample and messages.is_about_types(message)
        if is_about_types and not working:
            continue  # These models do not show what the operator does with another type.
        own = search.of_types if is_about_types else search
        others = [clauses for kind, clauses in known if kind == failure]
        tolerance = _LUCKY_PASSES if failure == "wrong" else 0
        while best := own.best(left := failing & ~explained[failure], working, message, others, tolerance=tolerance):
            is_guess = has_few and best.cost > 0
            is_single = (best.models & failing).bit_count() == 1
            if is_guess and is_single and messages.is_unconfirmed(message, best.clauses[0]):
                break
            alternatives = own.alternatives(best.models & left, working) if is_guess else ()
            clauses = messages.likeliest(message, alternatives) or best.clauses
            explained[failure] |= (models := search.matching(clauses))
            found.append(Rule(failure, stage, clauses, models & failing, working))
    for failure, stage, clauses, with_cause, _ in merged(found, search):
        cells = _members(search.matching(clauses), results)
        failed = [each for each in cells if failure_of(_verdict(each)) == failure]
        if (failure, clauses) not in known and len(cells) == len(failed):
            clauses += _shared_type(clauses, failed)
        yield failure, clauses, _evidence(failed, cells, stage, _members(with_cause, results))


def _members(models: int, results: Sequence[Result]) -> list[Result]:
    return [each for number, each in enumerate(results) if models >> number & 1]


def _shared_type(clauses: Sequence[Clause], failed: Sequence[Result]) -> tuple[Clause, ...]:
    """A few failures cannot show that the type of their parameters is not the cause, if it is int32 in all of them."""
    if len(failed) <= _FEW and len(clauses) > 1 and not any(is_type(each.feature) for each in clauses):
        for name in _features(failed[0]):
            if name.startswith("the type of") and {_features(each).get(name) for each in failed} == {"int32"}:
                return (Clause(feature=name, relation="in", values=("int32",)),)
    return ()


def _evidence(
    failed: Sequence[Result], cells: Sequence[Result], stage: Stage, with_cause: Sequence[Result] = ()
) -> Evidence:
    """Only `with_cause` are known to fail for this reason. The example has their commonest message and a plain node."""
    messages, own = [message_of(_verdict(each)) for each in failed], {each.title for each in with_cause}

    def plainness(number: int) -> tuple[object, ...]:
        features = _features(failed[number])
        is_plain = features.get("the type") == "float", features.get("the shape") == "static"
        is_typical = failed[number].title in own, _verdict(failed[number]).stage is stage
        return *is_typical, messages.count(messages[number]), *is_plain

    failed = [failed[number] for number in sorted(range(len(failed)), key=plainness, reverse=True)]
    repairs = [each.repair for each in failed if each.repair and each.repair.verdict]
    repair = max(repairs, key=lambda each: (each.is_proved, not each.kinds), default=None)
    return Evidence(
        stage=_verdict(failed[0]).stage or stage,
        message=one_line(_verdict(failed[0]).message),
        failed=len(failed),
        tried=len(failed) + sum(_verdict(each).cleared(stage) and each not in failed for each in cells),
        cases=tuple(each.title for each in failed[:_EXAMPLES]),
        repair=(*(each.rule for each in repair.rewrites), *repair.settings) if repair else (),
        repair_is_proved=bool(repair and repair.is_proved),
    )


def _missing_operators(results: Sequence[Result]) -> Iterator[tuple[str, Evidence]]:
    """Yield the operators for which the parser says that it has no importer."""
    naming: defaultdict[str, list[Result]] = defaultdict(list)
    working = {name for each in results if each.export and each.outcome.is_success for name in each.export.triggers}
    for result in results:
        for operator in {*_verdict(result).unsupported} & {
            *(result.export.triggers if result.export else ())
        } - working:
            naming[operator].append(result)
    for operator, failed in naming.items():
        yield operator, _evidence(sorted(failed, key=lambda each: each.title), (), Stage.PARSE)


def _ordered(operator: str, found: _Found, releases: dict[str, MeasuredRelease]) -> tuple[Condition, ...]:
    conditions = [
        Condition(
            operator=operator,
            failure=failure,
            clauses=clauses + _EXTRA_CLAUSES.get((operator, failure), ()),
            evidence={target: evidence[target] for target in releases if target in evidence},
        )
        for (failure, clauses), evidence in found.items()
    ]
    return tuple(sorted(conditions, key=lambda each: (_SEVERITY.index(each.failure), len(each.clauses), each.when)))
