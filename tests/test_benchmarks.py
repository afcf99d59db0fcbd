"""The benchmarks run, and measure what they say. The figures are not checked here."""

import subprocess
import sys

import numpy as np
import pytest
from benchmarks.written_files import largest_error, samples_that_fit

from fake_tensorrt import Fault
from support import networks
from support.project import ROOT


def benchmark(project, *arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    variables = project.environment | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(command, cwd=project.folder, env=variables, capture_output=True, text=True, check=False)


def rows(done):
    assert done.returncode == 0, done.stderr
    table = [line.strip("| ").split(" | ") for line in done.stdout.splitlines() if line.startswith("| ")]
    return {row[0]: row[1:] for row in table[1:]}


def test_all_three_routes_build_every_kind_of_graph(project):
    found = rows(benchmark(project, "throughput", "--cells", "10", "--sample", "1", "--jobs", "1"))
    assert list(found) == ["Polygraphy loop, scaled from a sample of 1", "Floor", "trtmatrix `--jobs 1`"]


@pytest.mark.slow
def test_check_is_measured_on_small_files_a_refused_model_and_a_large_input(project):
    found = rows(benchmark(project, "check", "--files", "3", "--sample", "1", "--repeats", "1", "--mebibytes", "1"))
    assert {"`check --jobs 1`", "`check`, first verdict", "`check --inputs`", "`compare`"} <= found.keys()


@pytest.mark.slow
def test_a_run_with_nothing_changed_starts_no_worker(project):
    found = rows(benchmark(project, "rerun", "--only", "many", "--cells", "8"))
    assert found["Small graphs on its targets again, 8 cells"][-1] == "0"


@pytest.mark.slow
def test_memory_is_measured_during_a_run(fake_gpu):
    fake_gpu.install({"*": Fault("slow", amount=3)})
    fake_gpu.cases("Abs", "Neg")
    main_process, largest, *_ = rows(benchmark(fake_gpu.project, "memory", *fake_gpu.arguments()))["1 to 1"]
    assert min(int(main_process), int(largest)) > 10


@pytest.mark.slow
def test_the_store_commands_are_timed_on_generated_nights(project):
    found = rows(benchmark(project, "history", "--nights", "2", "8", "--cells", "40", "--repeats", "1"))
    assert {"`run`, two new cells and the site", "`diff`", "`clean --dry-run`", "Index"} <= found.keys()


def test_an_unknown_target_gets_a_suggestion_and_no_traceback(project):
    done = benchmark(project, "throughput", "--target", "rtx-1.77")
    assert done.returncode != 0
    assert "rtx-1.7" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_each_tool_is_judged_on_the_same_failing_models(project):
    names = (
        "onnx/test_det_2d",
        "onnx/test_nonzero_example",
        "onnx/test_rms_normalization_2d_axis0_expanded",
        "onnx/test_abs",
    )
    project.command("export", "--suite", "onnx", *(f"--case={each}" for each in names), "--output", "exports")
    found = rows(done := benchmark(project, "repairs", "exports"))
    assert "3 of 4 models fail" in done.stdout
    assert [each[0] for each in found.values()] == ["2", "2", "1", "1", "1"]


def test_a_written_file_that_could_not_run_is_not_called_right(project):
    networks.simple(project.folder / "works.onnx", "y = Relu(x)")
    networks.write(project.folder / "refused.onnx", "g (float[5] x) => (float[5] y) { y = Softmax(x) }", 13)
    project.variables["CUDA_VISIBLE_DEVICES"] = ""
    found = rows(benchmark(project, "written-files", "works.onnx", "refused.onnx", "--target", "rtx-1.7"))
    assert found["works.onnx"][-1] == "It needs no repair"
    rules, _, result = found["refused.onnx"]
    assert rules and result.startswith("Not checked: Polygraphy failed")


@pytest.mark.parametrize(
    ("found", "error"),
    [
        ([1, -4, np.nan], 0),
        ([1.2, -4, np.nan], 0.05),
        ([1, -4], np.inf),
        ([1, np.inf, np.nan], np.inf),
        ([1, -4, 0], np.inf),
    ],
)
def test_the_error_of_a_written_file_is_relative_to_the_largest_value(found, error):
    assert largest_error([{"y": np.array(found)}], [{"y": np.array([1, -4, np.nan])}]) == pytest.approx(error)


def test_a_written_file_gets_only_samples_with_its_fixed_sizes_and_frozen_inputs():
    kinds = ((4, 2, False), (4, 3, False), (5, 2, False), (4, 2, True))
    samples = [{"x": np.zeros((rows, columns)), "start": np.array(start)} for rows, columns, start in kinds]
    assert [each["x"].shape for each in samples_that_fit(samples, {"x": [4, -1]})] == [(4, 2), (4, 3)]
    assert len(samples_that_fit(samples, {"x": None, "start": []})) == 4
