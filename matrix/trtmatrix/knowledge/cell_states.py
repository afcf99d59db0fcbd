"""The state of a result, and the recent states of each cell. The states of older results are kept in the index."""

from __future__ import annotations

import json
import sys
import zlib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from pydantic import TypeAdapter

from trtmatrix.config.case import CaseFile
from trtmatrix.enums import Outcome, Stage
from trtmatrix.files import digest
from trtmatrix.knowledge.expectations import Judgement, Status, judge
from trtmatrix.knowledge.history import History, rules_digest
from trtmatrix.store.records import Result
from trtmatrix.store.store import is_private
from trtmatrix.verdict.attempt import Attempt

#: How many results of each cell, and how many nights of changes, the site shows.
HISTORY = 60


class CellState(NamedTuple):
    """A verdict without its message and measurements."""

    outcome: Outcome
    stage: Stage | None
    silent: bool
    #: The `Reason`, if the model itself causes the failure.
    model_fault: str | None
    #: None if the verdict was not compared with expectations.
    status: Status | None
    trigger_absent: bool
    flaky: bool
    unconfirmed: bool


#: There are few distinct states, so all histories share them.
_shared_state = cache(CellState)


def cell_state(
    verdict: Attempt,
    status: Status | None = None,
    *,
    trigger_absent: bool = False,
    flaky: bool = False,
    unconfirmed: bool = False,
) -> CellState:
    fault = verdict.reason if verdict.is_models_fault else None
    return _shared_state(
        verdict.outcome, verdict.stage, verdict.silent, fault, status, trigger_absent, flaky, unconfirmed
    )


def judged_state(result: Result, files: Mapping[str, CaseFile], *, private: bool) -> tuple[Judgement, CellState]:
    """A user's model has no case file, even if it shares its name with a case of the corpus."""
    file = None if private or result.suite else files.get(result.case)
    judgement = judge(result, file.expect if file else ())
    return judgement, cell_state(
        result.verdict,
        None if private else judgement.status,
        trigger_absent=result.trigger_absent,
        flaky=result.flaky,
        unconfirmed=result.unconfirmed and result.verdict is result.target_verdict,
    )


def cell_histories(
    history: History, files: Mapping[str, CaseFile], known: Mapping[int, CellState]
) -> list[tuple[tuple[str, CellState], ...]]:
    """Return the day and the state of the last results of each of `history.cells`, oldest first.

    `known` has the states that the caller has computed already, by the numbers of their results.
    """
    found: list[list[tuple[str, CellState]]] = [[] for _ in history.cells]
    names = {cell.case for cell in history.cells} & files.keys()
    expectations = {name: digest([each.model_dump_json() for each in files[name].expect]) for name in names}
    for position in reversed(range(len(history.stored.runs))):
        day = sys.intern(history.stored.runs[position].header.started[:10])
        saved: _RunStates | None = None
        for number in reversed(history.stored.numbers(position)):
            if len(own := found[history.cell_of[number]]) < HISTORY:
                if (state := known.get(number)) is None:
                    saved = saved or _RunStates(history, position, files, expectations)
                    state = saved.state(number)
                own.append((day, state))
        if saved:
            saved.save()
    return [tuple(reversed(own)) for own in found]


@cache
def _states_adapter() -> TypeAdapter[list[CellState]]:
    return TypeAdapter(list[CellState])


class _RunStates:
    """The states of one run's results. Those of a case are computed again when its expectations change."""

    def __init__(
        self, history: History, position: int, files: Mapping[str, CaseFile], expectations: Mapping[str, str]
    ) -> None:
        self._stored, self._files, self._expectations = history.stored, files, expectations
        self._run, self._numbers = history.stored.runs[position], history.stored.numbers(position)
        self._fingerprint = digest(rules_digest(), history.stored.fingerprint(position))
        self._states: list[CellState | None] = [None] * len(self._numbers)
        self._is_changed = False
        if saved := self._stored.index.get(self._run.path, "states", self._fingerprint):
            judged_by, distinct, choices = json.loads(zlib.decompress(saved))
            states = [None, *(_shared_state(*each) for each in _states_adapter().validate_python(distinct))]
            self._states = [states[choice] for choice in choices]
            if edited := {name for name, _ in judged_by.items() ^ expectations.items()}:
                self._forget([history.cells[history.cell_of[number]].case in edited for number in self._numbers])

    def _forget(self, is_stale: Sequence[bool]) -> None:
        self._states = [None if stale else state for state, stale in zip(self._states, is_stale, strict=True)]
        self._is_changed = True

    def state(self, number: int) -> CellState:
        state = self._states[number - self._numbers.start]
        if state is None:
            _, state = judged_state(self._stored.result(number), self._files, private=is_private(self._run))
            self._states[number - self._numbers.start], self._is_changed = state, True
        return state

    def save(self) -> None:
        if self._is_changed:
            choices = {state: at for at, state in enumerate(dict.fromkeys([None, *self._states]))}
            text = json.dumps([self._expectations, [*choices][1:], [choices[state] for state in self._states]])
            self._stored.index.put(self._run.path, "states", self._fingerprint, zlib.compress(text.encode(), 1))
