"""What the commands find in a store: once through the index, and once by applying the rules to every stored result."""

from trtmatrix.enums import Outcome
from trtmatrix.knowledge import cell_states
from trtmatrix.knowledge.cell_states import judged_state
from trtmatrix.knowledge.changes import baselines, changes
from trtmatrix.knowledge.expectations import judge
from trtmatrix.knowledge.snapshot import take_snapshot
from trtmatrix.runner.result_cache import ResultCache
from trtmatrix.store.nights import future_ids, nights
from trtmatrix.store.records import newest_conclusive
from trtmatrix.store.retention import Contents, plan_trims
from trtmatrix.workflows.diff import between, newest_night
from trtmatrix.workflows.maintenance import indexed_contents

KEYS = ("one", "two", "three")


def results_of(runs):
    return (result for run in runs for result in run.results())


def indexed_answers(store, cases):
    runs, snapshot = store.runs(), take_snapshot(store.runs(), cases, save_log=str)
    tonight, since_first = newest_night(store.root), between(runs[0].id, str(store.root), store.root)
    return {
        "diff": (_counted(tonight.changes()), tonight.after),
        "diff of a run": _counted(since_first.changes()),
        "clean": plan_trims(runs, indexed_contents(runs), keep=1),
        "cells": [
            (cell.key, *map(_facts, (cell.result, cell.newest, cell.before)), cell.state, list(cell.history))
            for cell in snapshot.cells.values()
        ],
        "nights": [
            (sorted(map(_change, night.changes)), night.changes.tested, night.changes.compared)
            for night in snapshot.nights
        ],
        "tonight": snapshot.tonight,
    }


def plain_answers(store, cases):
    runs = store.runs()
    everything, future, files = list(results_of(runs)), future_ids(runs), store.cases() | cases
    by_id = {run.id: run for run in runs}

    def state(result):
        return judged_state(result, files, private=False)[1]

    earlier, before, by_night = [], {}, []
    for night in nights(runs):
        tonight = list(results_of(night))
        found, current = changes(earlier, tonight, future), newest_conclusive(earlier + tonight)
        for cell in current:  # The site links to the result from before a cell's first change of the night.
            own = changes(earlier, [each for each in tonight if each.cell == cell], future)
            before[cell] = next((each.before for each in own if each.before), before.get(cell))
        shown = [
            each for each in found if each.kind != "new" or state(current[each.cell]).status == "unexpected-failure"
        ]
        by_night.append((sorted(map(_change, shown)), found.tested, found.compared))
        earlier += tonight

    cells = []
    for cell, result in current.items():
        own = [each for each in everything if each.cell == cell]
        history = [(by_id[each.run].header.started[:10], state(each)) for each in own[-cell_states.HISTORY :]]
        cells.append((cell, _facts(result), _facts(own[-1]), _facts(before[cell]), state(result), history))
    expectations = {name: file.expect for name, file in store.cases().items()}
    judged = [(each, judge(each, expectations.get(each.case, ()))) for each in newest_conclusive(tonight).values()]
    return {
        "diff": (_counted(found), judged),
        "diff of a run": _counted(changes(runs[0].results(), current.values(), future)),
        "clean": plan_trims(runs, _plain_contents(runs), keep=1),
        "cells": cells,
        "nights": by_night[-cell_states.HISTORY :],
        "tonight": {each.cell for each in tonight},
    }


def check_result_cache(store, new_results):
    """Check what a run reuses and reports. Its file is removed again."""
    runs = store.runs()
    everything, reusable, conclusive = list(results_of(runs)), {}, {}
    for result in (each for each in everything if each.attempts):
        outcome = result.target_verdict.outcome
        if outcome.is_conclusive:
            conclusive[result.cell] = result.target_verdict
        if outcome is Outcome.TIMEOUT:
            reusable.pop(result.key, None)
        elif outcome.is_reusable:
            reusable[result.key] = (result.attempts, result.chosen, result.flaky)

    cache = ResultCache(store, {"trt"}, {}, reuse=True, selection="new")
    assert [cache.reusable(key) for key in KEYS] == [reusable.get(key) for key in KEYS]
    cells = [each.cell for each in everything + new_results]
    assert list(map(cache.last_conclusive, cells)) == list(map(conclusive.get, cells))
    recorded = [cache.record(each) for each in new_results]
    cache.finish(undone=0)
    reported = [each for each in cache.changes(recorded) if each.kind != "new"]

    *earlier, tonight = nights(store.runs())
    own = {each.cell for each in recorded if each.run in {run.id for run in tonight}}
    before = results_of(run for night in earlier for run in night)
    found = changes(before, (each for each in results_of(tonight) if each.cell in own), future_ids(runs))
    assert reported == [each for each in found if each.kind != "new"]
    next(run for run in store.runs() if run.id == cache.run_id).path.unlink()


def _counted(found):
    return list(found), found.tested, found.compared


def _facts(result):
    return result and (result.run, result.export.verdict, result.attempts)


def _change(change):
    return repr((change.kind, change.side, change.cell, change.transition, _facts(change.after), _facts(change.before)))


def _plain_contents(runs):
    def with_run_ids(own):
        """A reused result has the id of the run that made it, and not that of the file that holds it."""
        return [result.model_copy(update={"run": run.id}) for run in own for result in run.results()]

    def places(results):
        return [(result.run, result.cell) for result in results]

    everything, earlier = with_run_ids(runs), with_run_ids(run for night in nights(runs)[:-1] for run in night)
    return Contents(
        newest=places({result.cell: result for result in everything}.values()),
        current=places(newest_conclusive(everything).values()),
        baselines=places([*baselines(earlier), *baselines(everything)]),
        cells=lambda run: [result.cell for result in run.results()],
        cases=lambda run: run.cases(),
    )
