"""The rarer ways in which a cluster breaks. Each needs a cluster of its own, which takes long to start."""

import signal
from contextlib import ExitStack

import psutil
import pytest

import fake_tensorrt
from runner.cluster.local_cluster import CASES, disturbed_run, host, serving, verdicts, wait_for
from support.project import Project

pytestmark = pytest.mark.slow


@pytest.fixture
def start(tmp_path):
    """Start a scheduler and one host with these GPUs. Return the address and their processes."""
    with ExitStack() as stack:

        def start(machine):
            head = Project(tmp_path / "head")
            scheduler, address = stack.enter_context(serving(head, "scheduler", "127.0.0.1:0", "--patience", 30))
            return address, scheduler, stack.enter_context(serving(machine, "workers", address, "--jobs", 1))[0]

        yield start


def worker_of(build, workers):
    (found,) = set(build.parents()) & set(psutil.Process(workers.pid).children())
    return found


def test_real_tensorrt_gives_the_same_cells_on_a_cluster(main_process, start, tmp_path):
    address = start(Project(tmp_path / "host"))[0]
    main_process.graph_case("op-unknown", graph="g (float[4,4] x) => (float y) { y = Det(x) }", shapes=[(4, 4)])
    selection = (*CASES, "--target", "rtx-1.7", "--jobs", 1)
    remote = main_process.run(*selection, "--scheduler", address, "--out", "remote")
    assert verdicts(remote) == verdicts(main_process.run(*selection))
    assert (remote.cell(case="op-unknown")["stage"], len(remote.cells)) == ("parse", 7)


def test_each_kind_of_gpu_gets_the_whole_matrix(main_process, start, tmp_path):
    address = start(host(tmp_path / "host", [fake_tensorrt.Gpu("Old", "7.5"), fake_tensorrt.Gpu("New", "9.0")]))[0]
    finished = main_process.run(
        "--case", "op-relu", "--target", f"python:{fake_tensorrt.make(tmp_path / 'trt')}", "--scheduler", address
    )
    assert sorted((cell["gpu"], cell["outcome"]) for cell in finished.cells) == [("New", "pass"), ("Old", "pass")]


def test_a_cell_that_kills_every_worker_is_an_error(main_process, start, tmp_path):
    address, _, workers = start(host(tmp_path / "host", 2))
    python = fake_tensorrt.make(tmp_path / "trt", faults={"Neg": "hang"})

    def builds():
        return [
            each["pid"]
            for each in fake_tensorrt.events(python)
            if each["stage"] == "build" and "Neg" in each["operators"]
        ]

    def kill_four(*_):
        for number in range(4):
            worker_of(psutil.Process(wait_for(lambda number=number: builds()[number:])[0]), workers).kill()

    arguments = ("--case", "op-neg", "--target", f"python:{python}", "--scheduler", address)
    finished = disturbed_run(main_process, python, arguments, kill_four)
    assert (finished.code, finished.cell()["message"]) == (3, "every cluster worker that took it died"), finished.text


def test_the_cells_of_a_silent_worker_move_on(main_process, start, tmp_path):
    address, _, workers = start(host(tmp_path / "host", 2))
    python = fake_tensorrt.make(tmp_path / "trt", faults={"Neg": fake_tensorrt.Fault("hang", when="once")})

    def freeze(running, build):
        frozen = worker_of(build, workers)
        frozen.send_signal(signal.SIGSTOP)
        running.wait(200)
        if frozen.is_running():
            frozen.kill()

    arguments = ("--case", "op-neg", "--target", f"python:{python}", "--scheduler", address)
    finished = disturbed_run(main_process, python, arguments, freeze)
    assert (finished.code, finished.cell()["outcome"]) == (0, "pass"), finished.text


def test_a_dead_scheduler_is_an_error_and_takes_the_workers_along(main_process, start, tmp_path):
    address, scheduler, workers = start(host(tmp_path / "host", 1))
    python = fake_tensorrt.make(tmp_path / "trt", faults={"Neg": "hang"})
    arguments = ("--case", "op-neg", "--target", f"python:{python}", "--scheduler", address)
    finished = disturbed_run(main_process, python, arguments, lambda *_: scheduler.kill())
    assert (finished.code, finished.cell()["outcome"]) == (3, "error"), finished.text
    assert workers.wait(120) == 3


def test_a_broken_host_is_passed_over_and_a_cluster_without_workers_is_an_error(main_process, tmp_path):
    python = fake_tensorrt.make(tmp_path / "trt")
    # The same path is a working TensorRT on one host, and broken on the other.
    wrapper = tmp_path / "python"
    wrapper.write_text(f'#!/bin/sh\n[ -z "$BROKEN" ] || exit 1\nexec {python} "$@"\n')
    wrapper.chmod(0o755)
    hosts = [host(tmp_path / "good", 1), host(tmp_path / "broken", 1)]
    hosts[1].variables["BROKEN"] = "1"
    with ExitStack() as stack:
        address = stack.enter_context(serving(main_process, "scheduler", "127.0.0.1:0", "--patience", 15))[1]
        arguments = ("--target", f"python:{wrapper}", "--scheduler", address)
        empty = main_process.command("run", *CASES, *arguments)
        assert (empty.code, "has no workers" in empty.text) == (3, True)

        servers = [stack.enter_context(serving(each, "workers", address, "--jobs", 1))[0] for each in hosts]
        finished = main_process.run(*CASES, *arguments)
        assert (finished.code, {cell["outcome"] for cell in finished.cells}) == (0, {"pass"}), finished.text
        assert "goes on without the worker" in finished.text

        fake_tensorrt.make(tmp_path / "trt", faults={"Neg": "hang"})
        again = ("--case", "op-neg", "--fresh", *arguments)
        deserted = disturbed_run(main_process, python, again, lambda *_: [each.terminate() for each in servers])
        assert (deserted.code, deserted.cell()["outcome"]) == (3, "error"), deserted.text
        assert "the cluster has lost its workers" in deserted.text
        assert "Changes: none." in deserted.text
