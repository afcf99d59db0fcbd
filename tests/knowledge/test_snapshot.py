"""The snapshot of a store, and the facts of compat.json without a site."""

import json

from support.fake_store import add_run, attempt, result, sample_store
from trtmatrix.config.catalog import load_catalog
from trtmatrix.knowledge.compat import compat_cells, compat_facts
from trtmatrix.knowledge.derive_conditions import derive_conditions
from trtmatrix.knowledge.operator_support import operator_support
from trtmatrix.knowledge.snapshot import take_snapshot
from trtmatrix.knowledge.version_ranges import catalog_releases, ranges_by_case
from trtmatrix.report.addresses import case_href
from trtmatrix.report.site import write_site
from trtmatrix.store.store import Store, StoredRun


def test_the_facts_without_a_site_equal_compat_json(tmp_path):
    store = sample_store(tmp_path)
    snapshot = take_snapshot(store.runs(), {})
    ranges = ranges_by_case(snapshot, catalog_releases(load_catalog()))
    results = snapshot.results()
    facts = compat_facts(snapshot, ranges, operator_support(results), derive_conditions(results), case_href)
    whole = facts.model_copy(update={"cells": list(compat_cells(snapshot))})
    assert not (tmp_path / "site").exists()
    assert whole.model_dump(mode="json") == json.loads((write_site(store, {}).parent / "compat.json").read_text())


def test_the_results_that_were_read_are_not_changed(tmp_path, monkeypatch):
    failure = attempt("fail", "build", "x" * 5000, log="the log")
    store = add_run(Store(tmp_path), "2026-03-01T02:00:00Z", [result("a", "rtx-1.7", failure)])
    (read,) = store.results()
    before = read.model_dump(exclude_unset=True)
    monkeypatch.setattr(StoredRun, "results", lambda _: iter([read]))
    (kept,) = take_snapshot(store.runs(), {}).results()
    assert (kept.verdict.log, len(kept.message)) == ("", 2000)
    assert read.model_dump(exclude_unset=True) == before


def test_host_errors_are_grouped_by_cause_and_replace_no_result(tmp_path):
    store = add_run(Store(tmp_path), "2026-03-01T02:00:00Z", [result("b", "rtx-1.7", attempt())])
    messages = {"a": "No GPU", "b": "Only 12 MB are free", "c": "Only 7 MB are free"}
    errors = [result(case, "rtx-1.7", attempt("error", None, message)) for case, message in messages.items()]
    alerts = take_snapshot(add_run(store, "2026-03-02T02:00:00Z", errors).runs(), {}).alerts()
    assert [[(cell.key.case, cell.result.outcome) for cell in alert.cells] for alert in alerts] == [
        [("b", "pass"), ("c", "error")],
        [("a", "error")],
    ]
