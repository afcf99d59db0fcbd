"""The order of cells."""

from pathlib import Path

import pytest

import standin
from standin import Fault
from trtmatrix.catalog.catalog import load_catalog
from trtmatrix.cli.session import open_session
from trtmatrix.environments.gpus import Gpu
from trtmatrix.exporting.export import Export, Manifest, Workload
from trtmatrix.running.backlog import estimate_seconds
from trtmatrix.running.seats import HEAD_START_SECONDS, head_start_for
from trtmatrix.store.records import ExportFacts, Label
from trtmatrix.verdict.attempt import Attempt


def cells_parsed(lab):
    parsed = [each["operators"] for each in standin.events(lab.python) if each["stage"] == "parse"]
    return [operators for operators in parsed if operators != ["MaxPool"]]


def test_cells_get_a_head_start_only_on_a_gpu_and_without_jobs():
    gpu = Gpu("GPU-0", "Any", "9.0", 80 << 30, "580")
    for jobs, head_start in ((None, HEAD_START_SECONDS), (4, 0)):
        with open_session(load_catalog(), jobs=jobs) as session:
            assert head_start_for([gpu], session.studio.options) == head_start
            assert head_start_for([], session.studio.options) == 0


def test_the_suite_begins_with_the_tests_that_count_for_an_operator():
    def estimate(nodes, *triggers):
        facts = ExportFacts(verdict=Attempt(outcome="pass"), triggers=triggers)
        workload = Workload(graph="", data="", nodes=nodes, operators=(), ports=())
        manifest = Manifest(label=Label(case="onnx/test", suite="onnx"), facts=facts, workload=workload)
        return estimate_seconds(Export(Path(), manifest), None)

    assert estimate(1, "Abs") > estimate(100)


@pytest.mark.slow
def test_the_cell_that_took_longest_last_time_starts_first(lab):
    lab.install({"Sin": Fault("slow", amount=6)})
    lab.cases("Abs", "Neg", "Sin")
    lab.run()
    lab.install({"*": Fault("slow", amount=1)})
    before = len(cells_parsed(lab))
    assert lab.run("--fresh").code == 0
    assert cells_parsed(lab)[before:].index(["Sin"]) <= 1  # The first export to be ready does not wait for the others.
