"""A timing cache is opt-in, a column of its own, and never a reason for a verdict."""

import pytest

import fake_tensorrt

CACHED = ("--setting", "timing_cache=true", "--fresh")


def timings_given(fake_gpu, operator):
    """Return, for each build, how many builds' timings it started with."""
    builds = [each for each in fake_tensorrt.events(fake_gpu.python) if each["stage"] == "build"]
    return [each["config"]["timings"] for each in builds if each["operators"] == [operator]]


@pytest.mark.parametrize("frontend", ["python", pytest.param("trtexec", marks=pytest.mark.slow)])
def test_each_cell_gets_back_its_own_timings_and_only_on_request(fake_gpu, frontend):
    fake_tensorrt.make(fake_gpu.folder / "trt", tools=["trtexec"])
    fake_gpu.cases("Abs", "Neg")
    for _ in range(2):
        finished = fake_gpu.run(*CACHED, "--frontend", frontend)
    assert [(cell["outcome"], cell["settings"]) for cell in finished.cells] == [("pass", {"timing_cache": True})] * 2
    assert "timing_cache" in finished.cells[0]["column"]
    assert fake_gpu.run("--frontend", frontend).code == 0
    assert timings_given(fake_gpu, "Abs") == timings_given(fake_gpu, "Neg") == [0, 1, None]


def test_a_cache_that_was_cut_short_is_begun_afresh(fake_gpu):
    fake_gpu.cases("Abs")
    fake_gpu.run(*CACHED)
    [kept] = fake_gpu.cache.rglob("timing.cache")
    kept.write_bytes(kept.read_bytes()[:-1])
    assert fake_gpu.run(*CACHED).code == 0
    assert timings_given(fake_gpu, "Abs") == [0, 0]


def test_a_release_that_has_none_is_skipped(project):
    cell = project.run("--case", "swish/default", "--target", "rtx-1.7", *CACHED).cell()
    assert cell["outcome"] == "skipped"
    assert "has no timing_cache" in cell["message"]
