"""The benchmarks run, and measure what they say. Their figures are not judged here."""

import subprocess
import sys

import pytest

from fake_tensorrt import Fault
from support.project import ROOT


def bench(project, *arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    variables = project.environment | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(command, cwd=project.folder, env=variables, capture_output=True, text=True, check=False)


def rows(done):
    assert done.returncode == 0, done.stderr
    table = [line.strip("| ").split(" | ") for line in done.stdout.splitlines() if line.startswith("| ")]
    return {row[0]: row[1:] for row in table[1:]}


def test_all_three_routes_build_every_kind_of_graph(project):
    found = rows(bench(project, "throughput", "--cells", "10", "--sample", "1", "--jobs", "1"))
    assert list(found) == ["Polygraphy loop, scaled from a sample of 1", "Floor", "trtmatrix `--jobs 1`"]


@pytest.mark.slow
def test_a_run_with_nothing_changed_starts_no_worker(project):
    found = rows(bench(project, "rerun", "--only", "many", "--cells", "8"))
    assert found["Small graphs on its targets again, 8 cells"][-1] == "0"


@pytest.mark.slow
def test_memory_is_followed_through_a_run(fake_gpu):
    fake_gpu.install({"*": Fault("slow", amount=3)})
    fake_gpu.cases("Abs", "Neg")
    controller, largest, *_ = rows(bench(fake_gpu.project, "memory", *fake_gpu.arguments()))["1 to 1"]
    assert min(int(controller), int(largest)) > 10


def test_a_mistake_gets_a_sentence(project):
    done = bench(project, "throughput", "--target", "rtx-1.77")
    assert done.returncode != 0
    assert "rtx-1.7" in done.stderr
    assert "Traceback" not in done.stderr
