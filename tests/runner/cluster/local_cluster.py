"""Starts real Dask clusters on loopback, as the manual says, and disturbs the runs on them."""

import json
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil

import fake_tensorrt
from support.project import Finished, Project, program

OPERATORS = ("Relu", "Sigmoid", "Tanh", "Abs", "Neg", "Floor")
FAULTS = {"Sigmoid": "wrong", "Tanh": "segfault", "Abs": "reject"}
CASES = ("--case", "op-*")


@contextmanager
def serving(project, *arguments):
    """Start a server, and give its process and the last word of the line that says it is up."""
    with project.start("cluster", *arguments) as process:
        try:
            lines = []
            while not lines or not lines[-1].startswith(("Scheduler at", "Serving")):
                lines.append(process.stdout.readline())
                assert lines[-1], "".join(lines)
            yield process, lines[-1].split()[-1]
        finally:
            process.terminate()
            try:
                process.communicate(timeout=60)
            finally:
                process.kill()


def host(folder, gpus):
    """Stand for another machine: a working directory and a cache of its own, and no cases."""
    project = Project(folder)
    project.variables = fake_tensorrt.gpu_variables(folder, gpus) | {"TRTMATRIX_CACHE": str(folder / "cache")}
    return project


def make_certificates(folder):
    """As in the manual."""
    folder.mkdir()
    for subject in (
        "/CN=trtmatrix-ca -addext keyUsage=keyCertSign -keyout ca.key -out ca.pem",
        "/CN=trtmatrix -addext basicConstraints=CA:FALSE -CA ca.pem -CAkey ca.key -keyout key.pem -out cert.pem",
    ):
        command = f"req -x509 -newkey ed25519 -nodes -days 730 -subj {subject}"
        subprocess.run([program("openssl"), *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


def verdicts(*runs):
    fields = ("case", "target", "gpu", "outcome", "stage", "message", "status", "flaky")
    return sorted(tuple(str(cell[field]) for field in fields) for run in runs for cell in run.cells)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def disturbed_run(main_process, python, arguments, disturb):
    """Run, and once the build of Neg has begun, call `disturb` with the main process's process and the build's."""

    def builds():
        return [
            each for each in fake_tensorrt.events(python) if each["stage"] == "build" and "Neg" in each["operators"]
        ]

    earlier = len(builds())
    path = main_process.folder / "disturbed.json"
    with main_process.start("run", *arguments, "--json", path) as running:
        try:
            wait_for(lambda: builds()[earlier:] or running.poll() is not None)
            assert running.poll() is None, running.stdout.read()
            disturb(running, psutil.Process(builds()[earlier]["pid"]))
            text = running.communicate(timeout=300)[0]
        finally:
            running.kill()
    assert "Traceback" not in text, text
    wait_for(lambda: all(is_gone(event["pid"]) for event in fake_tensorrt.events(python)))  # No orphan holds a GPU.
    return Finished(running.returncode, text, json.loads(path.read_text()) if path.exists() else None)


def run_locally(main_process, *arguments):
    local = Project(main_process.folder)
    local.variables = fake_tensorrt.gpu_variables(main_process.folder)
    return local.run(*arguments, "--out", "local")
