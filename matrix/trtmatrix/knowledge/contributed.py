"""Gives each contributed result its status, by comparing it with our results and with other contributions.

Two results are compared only if they have the same release, front end and settings, and the same hash of the graph
and its inputs. Contributed results are never cells, and nothing else in `knowledge` reads them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from trtmatrix.config.entries import describe_settings
from trtmatrix.contributions.records import Cell, Column, Contribution, Verdict, model_name, model_title, split_name
from trtmatrix.contributions.redaction import REMOVED, Redactor
from trtmatrix.files import digest
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import Shift, ended_alike, shift
from trtmatrix.versions import release


class Confirmation(StrEnum):
    #: No second source has agreed or disagreed.
    UNCONFIRMED = "unconfirmed"
    CONFIRMED = "confirmed"
    #: A second source with the same GPU architecture disagrees, even if a third agrees.
    DISPUTED = "disputed"


class Origin(NamedTuple):
    """The contribution that a result comes from."""

    file: str
    #: The contributor's own choice. It may be empty, and nobody has verified it.
    name: str
    #: Contributions with the same number are not independent of each other.
    source: int


class OtherResult(NamedTuple):
    """A second source's result for the same test."""

    attempt: Attempt
    gpu: str | None
    compute_capability: str | None
    #: One of these two is set.
    origin: Origin | None = None
    ours: Result | None = None


@dataclass(frozen=True)
class ContributedResult:
    origin: Origin
    column: Column
    #: ``CASE/VARIANT``, or ``SUITE/TEST/VARIANT``.
    name: str
    cell: Cell
    #: The results that confirm it.
    agreements: tuple[OtherResult, ...]
    #: The results that contradict it, on any GPU.
    disagreements: tuple[OtherResult, ...]

    @property
    def status(self) -> Confirmation:
        if any(other.compute_capability == self.column.compute_capability for other in self.disagreements):
            return Confirmation.DISPUTED
        return Confirmation.CONFIRMED if self.agreements else Confirmation.UNCONFIRMED

    @property
    def verdict(self) -> Attempt:
        return self.cell.verdict.attempt

    @property
    def suite(self) -> str | None:
        return split_name(self.name)[0]

    @property
    def case(self) -> str:
        return split_name(self.name)[1]

    @property
    def title(self) -> str:
        return model_title(self.name)


class ContributedResults:
    """The contributed results of a store, with their status."""

    def __init__(self, contributions: Mapping[str, Contribution], ours: Iterable[Result]) -> None:
        """`contributions` are by file name. `ours` has the newest conclusive result of each of our cells."""
        sources = independent_sources(contributions)
        entries = [
            (Origin(file, contribution.name, sources[file]), column, name, cell)
            for file, contribution in sorted(contributions.items())
            for column in contribution.columns
            for name, cell in column.cells.items()
        ]
        by_test: defaultdict[_Test, list[OtherResult]] = defaultdict(list)
        for origin, column, name, cell in entries:
            other = OtherResult(cell.verdict.attempt, column.gpu, column.compute_capability, origin)
            by_test[_test_of(column, name, cell)].append(other)
        for test, other in _our_results(ours, set(by_test)) if entries else ():
            by_test[test].insert(0, other)

        self._by_release: dict[tuple[str, str], list[ContributedResult]] = {}
        for origin, column, name, cell in entries:
            others = by_test[_test_of(column, name, cell)]
            others = [each for each in others if each.origin is None or each.origin.source != origin.source]
            result = ContributedResult(origin, column, name, cell, *_sort_out(cell.verdict.attempt, column, others))
            self._by_release.setdefault((column.product, column.version), []).append(result)

    def releases(self) -> list[tuple[str, str]]:
        """Return each product and version that has results, oldest first."""
        return sorted(self._by_release, key=lambda each: (each[0], release(each[1]), each[1]))

    def for_release(self, product: str, version: str) -> list[ContributedResult]:
        """A short `version`, such as ``10.8``, includes every release that starts with it."""
        wanted = release(version)
        return [
            result
            for key in self.releases()
            if wanted and key[0] == product and release(key[1])[: len(wanted)] == wanted
            for result in self._by_release[key]
        ]

    def __iter__(self) -> Iterator[ContributedResult]:
        return (result for key in self.releases() for result in self._by_release[key])


def independent_sources(contributions: Mapping[str, Contribution]) -> dict[str, int]:
    """Number the sources. Files that share their source id, their contributor's name or a column are one source."""
    groups: list[tuple[set[str], set[str]]] = []
    for file, contribution in sorted(contributions.items()):
        marks = {f"source {contribution.source}", *map(_column_mark, contribution.columns)}
        marks |= {f"name {contribution.name.casefold().strip()}"} if contribution.name else set()
        files = {file}
        for group in [each for each in groups if each[1] & marks]:
            groups.remove(group)
            files, marks = files | group[0], marks | group[1]
        groups.append((files, marks))
    return {file: number for number, (files, _) in enumerate(groups) for file in files}


def agrees(one: Attempt, other: Attempt) -> bool | None:
    """Say whether two verdicts of one test agree. None if neither confirms or contradicts, as `built` and `pass`."""
    if ended_alike(one, other):
        return True
    moved = shift(one, other)
    if moved is Shift.FAILS_ON_BOTH:
        is_same_step = (one.outcome, one.stage) == (other.outcome, other.stage)
        return None if is_same_step and REMOVED in one.message + other.message else False
    return False if moved in (Shift.BREAKS, Shift.FIXED) else None


def _sort_out(
    verdict: Attempt, column: Column, others: Iterable[OtherResult]
) -> tuple[tuple[OtherResult, ...], tuple[OtherResult, ...]]:
    """Each architecture has its own kernels, so a success on another confirms nothing. The same failure there does."""
    answers = [(other, agrees(verdict, other.attempt)) for other in others]
    agreements = tuple(
        other
        for other, answer in answers
        if answer and (verdict.outcome.is_failure or other.compute_capability == column.compute_capability)
    )
    return agreements, tuple(other for other, answer in answers if answer is False)


class _Test(NamedTuple):
    product: str | None
    version: str
    frontend: str
    settings: str
    name: str
    content: str


def _test_of(column: Column, name: str, cell: Cell) -> _Test:
    return _Test(column.product, column.version, column.frontend, column.settings, name, cell.content)


def _our_results(results: Iterable[Result], wanted: set[_Test]) -> Iterator[tuple[_Test, OtherResult]]:
    redact, hashes = Redactor(), {test.content for test in wanted}
    for result in results:
        attempt, observed = result.target_verdict, result.observed
        if not (result.export and result.export.content in hashes and attempt and attempt.outcome.is_conclusive):
            continue
        name, settings = model_name(result.case, result.variant), describe_settings(result.settings)
        test = _Test(observed.product, observed.version, result.frontend, settings, name, result.export.content)
        if test in wanted and attempt.stage is not None:
            # Its message is cut as a contributed one is, or a long message would never agree.
            texts = Verdict.public_texts(attempt, redact)
            yield (
                test,
                OtherResult(attempt.model_copy(update=texts), result.gpu, observed.compute_capability, ours=result),
            )


def _column_mark(column: Column) -> str:
    """A copy keeps the time of the original, to the second."""
    return f"column {digest(column.id, column.date)}"
