"""The order of cells."""

from pathlib import Path

import pytest

import fake_tensorrt
from fake_tensorrt import Fault
from trtmatrix.cli.progress import open_session
from trtmatrix.config.catalog import load_catalog
from trtmatrix.environments.gpus import Gpu
from trtmatrix.export.manifest import Export, Manifest, Workload
from trtmatrix.runner.column import estimate_seconds
from trtmatrix.runner.gpu_slots import EXCLUSIVE_SECONDS, exclusive_seconds_for
from trtmatrix.store.records import ExportInfo, ModelId
from trtmatrix.verdict.attempt import Attempt


def cells_parsed(fake_gpu):
    parsed = [each["operators"] for each in fake_tensorrt.events(fake_gpu.python) if each["stage"] == "parse"]
    return [operators for operators in parsed if operators in (["Abs"], ["Neg"], ["Sin"])]  # not the smoke test


def test_cells_get_exclusive_time_only_on_a_gpu_and_without_jobs():
    gpu = Gpu("GPU-0", "Any", "9.0", 80 << 30, "580")
    for jobs, exclusive_seconds in ((None, EXCLUSIVE_SECONDS), (4, 0)):
        with open_session(load_catalog(), jobs=jobs) as session:
            assert exclusive_seconds_for([gpu], session.export_service.options) == exclusive_seconds
            assert exclusive_seconds_for([], session.export_service.options) == 0


def test_the_suite_begins_with_the_tests_that_count_for_an_operator():
    def estimate(nodes, *triggers):
        facts = ExportInfo(verdict=Attempt(outcome="pass"), triggers=triggers)
        workload = Workload(graph="", data="", nodes=nodes, operators=(), ports=())
        manifest = Manifest(label=ModelId(case="onnx/test", suite="onnx"), facts=facts, workload=workload)
        return estimate_seconds(Export(Path(), manifest), None)

    assert estimate(1, "Abs") > estimate(100)


@pytest.mark.slow
def test_the_cell_that_took_longest_last_time_starts_first(fake_gpu):
    fake_gpu.install({"Sin": Fault("slow", amount=6)})
    fake_gpu.cases("Abs", "Neg", "Sin")
    fake_gpu.run()
    fake_gpu.install({"*": Fault("slow", amount=1)})
    before = len(cells_parsed(fake_gpu))
    assert fake_gpu.run("--fresh").code == 0
    assert (
        cells_parsed(fake_gpu)[before:].index(["Sin"]) <= 1
    )  # The first export to be ready does not wait for the others.
