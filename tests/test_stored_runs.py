"""The runs under reports/ are published, and every later release must open them."""

import re

import pytest

from support.project import ROOT
from trtmatrix.config.catalog import load_catalog
from trtmatrix.config.corpus import load_corpus
from trtmatrix.knowledge.changes import changes
from trtmatrix.knowledge.derive_conditions import derive_conditions
from trtmatrix.knowledge.expectations import judge
from trtmatrix.knowledge.prediction import shipped_conditions
from trtmatrix.sources.generated.sweep import models_of
from trtmatrix.store.store import Store, read_lines

STORE = Store(ROOT / "reports")


@pytest.fixture(scope="module")
def latest():
    return list(STORE.latest().values())


def test_the_shipped_conditions_are_those_of_the_stored_runs(latest):
    assert derive_conditions(latest) == shipped_conditions(), "run `nox -s conditions`"


@pytest.mark.parametrize("operator", ["Add", "Conv", "Resize"])
def test_the_sweep_still_generates_the_models_that_are_stored(latest, operator):
    stored = {each.case for each in latest if each.case.startswith(f"operators/{operator}-")}
    assert stored == {f"operators/{each.name}" for each in models_of(operator)}


def test_the_corpus_expects_all_that_the_h100_showed(latest):
    corpus = load_corpus([ROOT / "cases"])
    assert corpus.problems == {}
    results = [each for each in latest if "H100" in (each.gpu or "") and each.case in corpus.cases]
    assert len(results) > 200
    surprises = [each.cell for each in results if judge(each, corpus.cases[each.case].file.expect).status.fails_run]
    assert surprises == []
    # The site's commands that run these cells again name them.
    catalog = load_catalog([ROOT / "containers"])
    assert {each.exporter for each in results} <= {None, *catalog.exporters}
    assert {each.target for each in results} <= set(catalog.targets)


def test_the_stored_runs_hold_no_local_path():
    local = re.compile(rb"(?<![\w.>~/-])/(home|root|tmp|work|opt)/[\w.]")
    runs = STORE.runs()
    assert runs
    assert [run.id for run in runs if any(local.search(line) for line in read_lines(run.path))] == []


def test_an_overflow_that_the_first_release_called_a_wrong_output_is_no_change():
    results = [each for run in STORE.runs() for each in run.results() if each.case == "conv-fp16-overflow"]
    old, *_, new = (each for each in results if (each.variant, each.target) == ("default", "trt-8.6.0"))
    assert (old.verdict.reason, new.verdict.reason) == (None, "overflow")
    assert changes([old], [new]) == []
