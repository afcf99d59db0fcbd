"""A timing cache is opt-in, a column of its own, and never a reason for a verdict."""

import pytest

import standin

CACHED = ("--setting", "timing_cache=true", "--fresh")


def timings_given(lab, operator):
    """Return, for each build, how many builds' timings it started with."""
    builds = [each for each in standin.events(lab.python) if each["stage"] == "build"]
    return [each["config"]["timings"] for each in builds if each["operators"] == [operator]]


@pytest.mark.parametrize("frontend", ["python", pytest.param("trtexec", marks=pytest.mark.slow)])
def test_each_cell_gets_back_its_own_timings_and_only_on_request(lab, frontend):
    standin.make(lab.folder / "trt", tools=["trtexec"])
    lab.cases("Abs", "Neg")
    for _ in range(2):
        finished = lab.run(*CACHED, "--frontend", frontend)
    assert [(cell["outcome"], cell["settings"]) for cell in finished.cells] == [("pass", {"timing_cache": True})] * 2
    assert "timing_cache" in finished.cells[0]["column"]
    assert lab.run("--frontend", frontend).code == 0
    assert timings_given(lab, "Abs") == timings_given(lab, "Neg") == [0, 1, None]


def test_a_cache_that_was_cut_short_is_begun_afresh(lab):
    lab.cases("Abs")
    lab.run(*CACHED)
    [kept] = lab.cache.rglob("timing.cache")
    kept.write_bytes(kept.read_bytes()[:-1])
    assert lab.run(*CACHED).code == 0
    assert timings_given(lab, "Abs") == [0, 0]


def test_a_release_that_has_none_is_skipped(project):
    cell = project.run("--case", "swish/default", "--target", "rtx-1.7", *CACHED).cell()
    assert cell["outcome"] == "skipped"
    assert "has no timing_cache" in cell["message"]
