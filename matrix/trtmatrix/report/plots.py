"""The geometry of the plots on a case's page. A template draws them as SVG."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

from trtmatrix.enums import Stage
from trtmatrix.knowledge.latency import latency_of
from trtmatrix.knowledge.snapshot import CellSummary
from trtmatrix.report.cell_style import style_of
from trtmatrix.report.columns import GridColumn
from trtmatrix.store.records import Result

WIDTH, HEIGHT = 360, 190
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 352, 12, 152
#: A logarithmic axis has no zero, so smaller errors are drawn at this value.
_ERROR_FLOOR = 1e-9
_LABELS = 7


class Mark(NamedTuple):
    x: float
    y: float
    css_class: str
    tooltip: str


class Plot(NamedTuple):
    title: str
    marks: list[Mark]
    #: SVG points of each line. A line joins neighbouring columns of one group on one GPU.
    lines: list[str]
    #: The position and text of each axis label.
    ticks: list[tuple[float, str]]
    releases: list[tuple[float, str]]
    products: list[tuple[float, str]]
    tolerance: float | None = None


class _Sample(NamedTuple):
    position: int
    column: GridColumn
    cell: CellSummary
    value: float


def plots(cells: Mapping[str, CellSummary], columns: Sequence[GridColumn]) -> list[Plot]:
    """Plot one cell of each column, by column key. A plot with nothing to show is left out."""
    found = []
    for title, unit, measure in _MEASURES:
        samples = [
            _Sample(position, column, cell, value)
            for position, column in enumerate(columns)
            if (cell := cells.get(column.key)) and (value := measure(cell.result)) is not None and math.isfinite(value)
        ]
        if samples:
            found.append(_plot(title, unit, samples))
    return found


def _error(result: Result) -> float | None:
    return result.target_verdict.error if result.target_verdict else None


def _build_seconds(result: Result) -> float | None:
    verdict = result.target_verdict
    return verdict.seconds.get(Stage.BUILD) if verdict and verdict.cleared(Stage.BUILD) else None


def _latency(result: Result) -> float | None:
    return latency.median if (latency := latency_of(result)) else None


_MEASURES: list[tuple[str, str, Callable[[Result], float | None]]] = [
    ("Difference from the reference", "", _error),
    ("Build time", " s", _build_seconds),
    ("Latency", " ms", _latency),
]


def _plot(title: str, unit: str, samples: list[_Sample]) -> Plot:
    values = [sample.value for sample in samples]
    verdict = samples[-1].cell.result.target_verdict
    tolerance = verdict.tolerance if verdict and not unit else None
    scale, ticks = _linear(values) if unit else _logarithmic([*values, tolerance or values[0]])

    def y(value: float) -> float:
        return round(_BOTTOM - scale(value) * (_BOTTOM - _TOP), 1)

    marks, lines = [], []
    for number, (position, column, cell, value) in enumerate(samples):
        x = round(_LEFT + (number + 0.5) * (_RIGHT - _LEFT) / len(samples), 1)
        marks.append(Mark(x, y(value), style_of(cell.state).css_class, f"{column.label}: {value:.3g}{unit}"))
        last = samples[number - 1]
        if (last.position + 1, last.column.group, last.cell.key.gpu) != (position, column.group, cell.key.gpu):
            lines.append("")
        lines[-1] += f"{x},{y(value)} "
    pairs = list(zip(marks, samples, strict=True))
    products = groupby(pairs, key=lambda pair: pair[1].column.group.product)
    return Plot(
        title,
        marks,
        lines,
        [(y(tick), f"{tick:g}{unit}" if unit else f"1e{round(math.log10(tick))}") for tick in ticks],
        [(mark.x, sample.column.heading) for mark, sample in pairs[:: math.ceil(len(pairs) / _LABELS)]],
        [(round(fmean(mark.x for mark, _ in members), 1), name) for name, members in products],
        y(tolerance) if tolerance else None,
    )


def _linear(values: list[float]) -> tuple[Callable[[float], float], list[float]]:
    """Start at zero, so that noise does not style like a trend."""
    largest = max(*values, 1e-6)
    power = 10.0 ** math.floor(math.log10(largest))
    top = next(power * factor for factor in (1, 2, 4, 6, 8, 10, 20) if power * factor >= largest)
    return (lambda value: value / top), [0, top / 2, top]


def _logarithmic(values: list[float]) -> tuple[Callable[[float], float], list[float]]:
    def exponent(value: float) -> float:
        return math.log10(min(max(value, _ERROR_FLOOR), 1 / _ERROR_FLOOR))

    low = math.floor(min(map(exponent, values)))
    step = math.ceil((math.floor(max(map(exponent, values))) + 1 - low) / 3)
    return (lambda value: (exponent(value) - low) / (3 * step)), [10.0 ** (low + step * tick) for tick in range(4)]
