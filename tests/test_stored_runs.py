"""The runs under reports/ are published, and every later release must open them."""

import re

from support.project import ROOT
from trtmatrix.analysis.expectations import judge
from trtmatrix.catalog.corpus import load_corpus
from trtmatrix.store.store import Store, read_lines

STORE = Store(ROOT / "reports")


def test_the_corpus_expects_all_that_the_h100_showed():
    corpus = load_corpus([ROOT / "cases"])
    assert corpus.problems == {}
    results = [each for each in STORE.latest().values() if "H100" in (each.gpu or "") and each.case in corpus.cases]
    assert len(results) > 200
    surprises = [each.cell for each in results if judge(each, corpus.cases[each.case].file.expect).status.fails_run]
    assert surprises == []


def test_they_hold_no_local_path():
    local = re.compile(rb"(?<![\w.>~/-])/(home|root|tmp|work|opt)/[\w.]")
    runs = STORE.runs()
    assert runs
    assert [run.id for run in runs if any(local.search(line) for line in read_lines(run.path))] == []
