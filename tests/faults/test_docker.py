"""Whole runs in containers, while the engine, the image or the controller changes under them."""

import signal
from contextlib import ExitStack

import pytest

from containers import layers
from containers.engine import wait_until
from containers.targets import add_target, advice
from faults.watching import assert_tidy, outcomes, reused, started

ARGUMENTS = ("--case", "op-*", "--target", "own-*", "--jobs", "1")
BUILT = {"Abs": "built", "Neg": "built"}


@pytest.fixture
def lab(lab, engine):
    lab.project.variables["CUDA_VISIBLE_DEVICES"] = ""
    lab.cases(*BUILT)
    return lab


@pytest.fixture
def halfway(lab, rtx):
    """Start a run, and return it when one cell is done and the other hangs in its container."""
    add_target(lab.project, "own-hanging", rtx.reference, 'env = { MISBEHAVE = "hang" }')
    with ExitStack() as stack:

        def start():
            run = stack.enter_context(started(lab.project, *ARGUMENTS))
            run.until(lambda: hangs(lab))[0].unlink()
            run.until(lambda: run.announced and hangs(lab))
            return run

        yield start


def hangs(lab):
    return list(lab.tmp.glob("trtmatrix-*/hanging"))


def let_finish(lab, run, spared=()):
    def release():
        for path in set(hangs(lab)) - set(spared):
            path.unlink(missing_ok=True)
        return run.process.poll() is not None

    wait_until(release, "the run to end", 600)
    return run.finish()


def assert_carries_on(lab, engine):
    wait_until(lambda: not engine.containers(), "the containers to go")
    with started(lab.project, *ARGUMENTS, name="again") as run:
        finished = let_finish(lab, run)
    assert (finished.code, outcomes(finished), reused(finished)) == (0, BUILT, {"Abs"})
    assert_tidy(lab)


@pytest.mark.parametrize(
    "how", [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)], ids=["shut down", "killed"]
)
def test_a_run_outlasts_a_restart_of_the_engine(lab, engine, halfway, how):
    lab.project.variables["TRTMATRIX_ENGINE_WAIT"] = "600"
    run = halfway()
    interrupted = hangs(lab)
    engine.stop(how)
    engine.start()
    finished = let_finish(lab, run, interrupted)
    assert (finished.code, outcomes(finished)) == (0, BUILT), finished.text
    assert [each["outcome"] for each in finished.cell(case="op-Neg")["attempts"]] == ["error", "built"]
    assert engine.containers() == []
    assert_tidy(lab)


def test_an_engine_that_stays_away_is_no_finding(lab, engine, halfway):
    run = halfway()
    engine.stop()
    stopped = run.finish()
    assert (stopped.code, outcomes(stopped)) == (3, {"Abs": "built", "Neg": "error"})
    cell = stopped.cell(case="op-Neg")
    assert "engine stopped" in cell["message"] and "same command again" in advice(cell)
    engine.start()
    assert_carries_on(lab, engine)


def test_ctrl_c_removes_the_container_before_the_command_ends(lab, engine, halfway):
    run = halfway()
    assert engine.containers()
    assert run.end(signal.SIGINT).code == 3
    assert engine.containers() == [] and not list(lab.tmp.glob("trtmatrix-*"))


@pytest.mark.slow
def test_a_killed_controller_takes_its_container_along(lab, engine, halfway):
    halfway().end(signal.SIGKILL)
    assert_carries_on(lab, engine)


def test_a_tag_that_moves_reruns_its_column_alone(lab, engine, registry, rtx, rtx_layers):
    add_target(lab.project, "own-steady", rtx.reference)
    for build, columns in (("1", {"own-steady", "own-moving"}), ("2", {"own-moving"})):
        image = registry.publish("nvidia/tensorrt:moving", rtx_layers, layers.ngc_config(BUILD=build))
        engine.api.pull(image.reference)
        add_target(lab.project, "own-moving", image.reference)
        finished = lab.project.run(*ARGUMENTS)
        assert {cell["target"] for cell in finished.cells if not cell["reused"]} == columns
        assert finished.cell(case="op-Abs", target="own-moving")["observed"]["image_digest"] == image.digest
    assert_tidy(lab)
