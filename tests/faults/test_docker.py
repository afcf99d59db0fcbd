"""Whole runs in containers, while the Docker daemon stops, the image changes or the main process is killed."""

import signal
from contextlib import ExitStack

import pytest

from environments.docker import layers
from environments.docker.docker_daemon import wait_until
from environments.docker.targets import add_target, advice
from faults.processes import assert_no_leftovers, outcomes, reused, started

ARGUMENTS = ("--case", "op-*", "--target", "own-*", "--jobs", "1")
BUILT = {"Abs": "built", "Neg": "built"}


@pytest.fixture
def fake_gpu(fake_gpu, dockerd):
    fake_gpu.project.variables["CUDA_VISIBLE_DEVICES"] = ""
    fake_gpu.cases(*BUILT)
    return fake_gpu


@pytest.fixture
def halfway(fake_gpu, rtx):
    """Start a run, and return it when one cell is done and the other hangs in its container."""
    add_target(fake_gpu.project, "own-hanging", rtx.reference, 'env = { MISBEHAVE = "hang" }')
    with ExitStack() as stack:

        def start():
            run = stack.enter_context(started(fake_gpu.project, *ARGUMENTS))
            run.until(lambda: hangs(fake_gpu))[0].unlink()
            run.until(lambda: run.printed_cases and hangs(fake_gpu))
            return run

        yield start


def hangs(fake_gpu):
    return list(fake_gpu.tmp.glob("trtmatrix-*/hanging"))


def let_finish(fake_gpu, run, spared=()):
    def release():
        for path in set(hangs(fake_gpu)) - set(spared):
            path.unlink(missing_ok=True)
        return run.process.poll() is not None

    wait_until(release, "the run to end", 600)
    return run.finish()


def assert_resumes(fake_gpu, dockerd):
    wait_until(lambda: not dockerd.containers(), "the containers to go")
    with started(fake_gpu.project, *ARGUMENTS, name="again") as run:
        finished = let_finish(fake_gpu, run)
    assert (finished.code, outcomes(finished), reused(finished)) == (0, BUILT, {"Abs"})
    assert_no_leftovers(fake_gpu)


@pytest.mark.parametrize(
    "how", [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)], ids=["shut down", "killed"]
)
def test_a_run_survives_a_restart_of_the_docker_daemon(fake_gpu, dockerd, halfway, how):
    fake_gpu.project.variables["TRTMATRIX_ENGINE_WAIT"] = "600"
    run = halfway()
    interrupted = hangs(fake_gpu)
    dockerd.stop(how)
    dockerd.start()
    finished = let_finish(fake_gpu, run, interrupted)
    assert (finished.code, outcomes(finished)) == (0, BUILT), finished.text
    assert [each["outcome"] for each in finished.cell(case="op-Neg")["attempts"]] == ["error", "built"]
    assert dockerd.containers() == []
    assert_no_leftovers(fake_gpu)


def test_a_docker_daemon_that_stays_down_is_a_host_error(fake_gpu, dockerd, halfway):
    run = halfway()
    dockerd.stop()
    stopped = run.finish()
    assert (stopped.code, outcomes(stopped)) == (3, {"Abs": "built", "Neg": "error"})
    cell = stopped.cell(case="op-Neg")
    assert "daemon stopped" in cell["message"] and "same command again" in advice(cell)
    dockerd.start()
    assert_resumes(fake_gpu, dockerd)


def test_ctrl_c_removes_the_container_before_the_command_ends(fake_gpu, dockerd, halfway):
    run = halfway()
    assert dockerd.containers()
    assert run.end(signal.SIGINT).code == 3
    assert dockerd.containers() == [] and not list(fake_gpu.tmp.glob("trtmatrix-*"))


@pytest.mark.slow
def test_the_container_ends_when_the_main_process_is_killed(fake_gpu, dockerd, halfway):
    halfway().end(signal.SIGKILL)
    assert_resumes(fake_gpu, dockerd)


def test_a_tag_that_moves_reruns_its_column_alone(fake_gpu, dockerd, registry, rtx, rtx_layers):
    add_target(fake_gpu.project, "own-steady", rtx.reference)
    for build, columns in (("1", {"own-steady", "own-moving"}), ("2", {"own-moving"})):
        image = registry.publish("nvidia/tensorrt:moving", rtx_layers, layers.ngc_config(BUILD=build))
        dockerd.api.pull(image.reference)
        add_target(fake_gpu.project, "own-moving", image.reference)
        finished = fake_gpu.project.run(*ARGUMENTS)
        assert {cell["target"] for cell in finished.cells if not cell["reused"]} == columns
        assert finished.cell(case="op-Abs", target="own-moving")["observed"]["image_digest"] == image.digest
    assert_no_leftovers(fake_gpu)
