"""However and whenever the main process is killed, the same command resumes and gives the same cells."""

import fcntl
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fake_tensorrt import Fault
from faults import kill_points
from faults.processes import assert_no_leftovers, leftover_files, leftover_processes, outcomes, reused, started, stored
from trtmatrix.cli.progress import stopping_on_signals
from trtmatrix.config.catalog import load_catalog
from trtmatrix.environments.factory import default_options, environment_for
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import StoppedError

UNDISTURBED = {"Abs": "pass", "Cos": "crash", "Sin": "fail", "Tanh": "pass"}
SIGNALS = (signal.SIGKILL, signal.SIGINT, signal.SIGTERM)
TORCH_MODEL = """
    import torch

    def build():
        return torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(4)))

    def inputs(draw):
        return [{"x": draw.floats(2, 8)}]
"""


def plan(seed):
    """Five phases against three signals: any five seeds in a row have each phase, and fifteen have each pair."""
    write = kill_points.WRITES[(seed // 5 + 1) % len(kill_points.WRITES)]
    kill_point = (kill_points.install, kill_points.graph_export, kill_points.cell, kill_points.torch_export, write)[
        seed % 5
    ]
    number = SIGNALS[seed % 3]
    marks = [pytest.mark.slow] * (seed >= 5)
    return pytest.param(seed, kill_point, number, marks=marks, id=f"{seed}-{kill_point.__name__}-{number.name}")


@pytest.fixture
def busy(fake_gpu):
    fake_gpu.install({"*": Fault("slow", amount=0.2), "Sin": "wrong", "Cos": "segfault"})
    fake_gpu.cases(*UNDISTURBED)
    return fake_gpu


def add_torch_case(fake_gpu):
    """Return the options that export it with the real torch, from the cache that all tests share."""
    (exporter,) = load_catalog().select_exporters(["torch-2.14"])
    environment = environment_for(exporter, default_options())
    environment.prepare(RunControl())
    fake_gpu.project.write("cases/op-torch/case.toml", 'title = "torch"\nkind = "torch"\noutputs = ["y"]')
    fake_gpu.project.write("cases/op-torch/model.py", TORCH_MODEL)
    return ("--exporter", f"python:{environment.python}")


@pytest.mark.parametrize(("seed", "kill_point", "number"), list(map(plan, range(50))))
def test_the_same_command_resumes_a_killed_run(busy, seed, kill_point, number):
    options, expected = ("--jobs", "2"), UNDISTURBED
    if kill_point is kill_points.install:
        busy.catalogue_wheel()
    if kill_point is kill_points.torch_export:
        options, expected = (*options, *add_torch_case(busy)), expected | {"torch": "pass"}
    with started(busy.project, *busy.arguments(*options)) as run:
        kill_point(busy, run, random.Random(seed))
        killed = run.end(number)
    assert killed.code != 0
    assert leftover_processes(busy) == []
    kept = stored(busy)
    assert kept.items() <= expected.items()
    assert {case.removeprefix("op-") for case in run.printed_cases} <= kept.keys()

    with started(busy.project, *busy.arguments(*options)) as again:
        finished = again.finish()
    assert (finished.code, outcomes(finished), reused(finished)) == (1, expected, kept.keys())
    assert all(f"op-{name}" in (busy.store / "site" / "index.html").read_text() for name in ("Cos", "Sin"))
    assert_no_leftovers(busy)


@pytest.mark.slow
def test_what_killed_runs_leave_does_not_pile_up_night_after_night(fake_gpu):
    fake_gpu.install({"*": Fault("slow", amount=0.2)})
    nights = (
        kill_points.graph_export,
        kill_points.append,
        kill_points.compression,
        kill_points.json_file,
        kill_points.site,
    )
    for night, kill_point in enumerate(nights):
        operators = (("Abs", "Neg", "Sin"), ("Cos", "Tanh"), ("Exp",), ("Erf",), ("Floor",))[night]
        fake_gpu.cases(*operators)
        earlier = set(leftover_files(fake_gpu))
        with started(fake_gpu.project, *fake_gpu.arguments()) as run:
            kill_point(fake_gpu, run, random.Random(1))
            run.end(signal.SIGKILL)
        assert leftover_processes(fake_gpu) == []
        assert leftover_files(fake_gpu), f"the kill missed the {kill_point.__name__}"
        assert earlier.isdisjoint(leftover_files(fake_gpu))
    finished = fake_gpu.run()
    assert (finished.code, len(reused(finished))) == (0, 8)
    assert_no_leftovers(fake_gpu)


def test_the_folder_of_a_worker_that_was_still_starting_goes_with_the_next_run(fake_gpu):
    fake_gpu.catalogue_wheel()
    fake_gpu.cases("Abs")
    fake_gpu.run()
    with started(fake_gpu.project, *fake_gpu.arguments("--fresh")) as run:
        while not any(fake_gpu.tmp.glob("trtmatrix-*")):
            run.freeze_at(fake_gpu.tmp, fcntl.DN_CREATE)
        run.end(signal.SIGKILL)
    assert reused(fake_gpu.run()) == {"Abs"}  # So it starts no worker of its own.
    assert_no_leftovers(fake_gpu)


def test_the_writer_of_the_suite_ends_with_the_main_process(fake_gpu):
    with started(fake_gpu.project, "--suite", "onnx", "--target", "trt") as run:
        run.until(lambda: any(fake_gpu.cache.glob("exports/.draft-*/*")))
        run.end(signal.SIGKILL)
    assert leftover_processes(fake_gpu) == []
    assert not any(fake_gpu.cache.glob("exports/*/index.json"))
    assert fake_gpu.project.command("clean").code == 0
    assert_no_leftovers(fake_gpu)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_another_thread_takes_stops_the_run_while_the_main_one_waits(number):
    control = RunControl()

    def take_signal():
        time.sleep(0.1)  # By now the main thread is asleep.
        signal.pthread_kill(threading.get_ident(), number)
        control.sleep(30)

    with stopping_on_signals(control), ThreadPoolExecutor() as threads:
        assert isinstance(threads.submit(take_signal).exception(), StoppedError)
