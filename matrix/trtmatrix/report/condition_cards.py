"""The conditions under which an operator fails, with the addresses of their cells, for the site's pages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from trtmatrix.knowledge.conditions import Condition, Conditions, Evidence
from trtmatrix.knowledge.failure_groups import failure_of
from trtmatrix.knowledge.operator_support import SupportByTarget, TargetKey
from trtmatrix.report.addresses import cell_href
from trtmatrix.report.cell_style import FAILURE_STYLES, CellStyle
from trtmatrix.store.records import Result


class ReleaseCells(NamedTuple):
    target: str
    evidence: Evidence
    #: The name and the address of each cell that fails. The example comes first.
    cells: Sequence[tuple[str, str]]


class ConditionCard(NamedTuple):
    style: CellStyle
    when: str
    releases: Sequence[ReleaseCells]
    #: The rules, whether they are proved, and on which targets.
    repairs: Sequence[tuple[Sequence[str], bool, Sequence[str]]]


def condition_cards(operator: str, conditions: Conditions, targets: SupportByTarget) -> list[ConditionCard]:
    results = {
        name: support.results
        for name, each in conditions.releases.items()
        if (support := targets.get(TargetKey(each.column, each.gpu)))
    }
    return [
        _card(each, [_cells(each, name, results[name]) for name in each.evidence])
        for each in conditions.by_operator.get(operator, ())
    ]


def _cells(condition: Condition, target: str, results: Sequence[Result]) -> ReleaseCells:
    evidence = condition.evidence[target]

    def is_inside(result: Result) -> bool:
        features = result.export.features if result.export else {}
        return bool(features and failure_of(result.verdict) == condition.failure and condition.applies(features))

    cells = [each for each in results if each.title in evidence.cases or is_inside(each)]
    cells.sort(key=lambda each: (each.title != evidence.cases[0], each.title))
    return ReleaseCells(target, evidence, [(each.title.partition("/")[2], cell_href(each.cell)) for each in cells])


def _card(condition: Condition, releases: Sequence[ReleaseCells]) -> ConditionCard:
    repairs: defaultdict[tuple[Sequence[str], bool], list[str]] = defaultdict(list)
    for target, evidence in condition.evidence.items():
        if evidence.repair:
            repairs[evidence.repair, evidence.repair_is_proved].append(target)
    style = FAILURE_STYLES[condition.failure]._replace(word=condition.verb.capitalize())
    return ConditionCard(style, condition.when, releases, [(*key, targets) for key, targets in repairs.items()])
