"""However a run ends, no finished result is lost and nothing is left running."""

import random
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest

from standin import Fault
from trtmatrix.store.store import Store

OPERATORS = ("Abs", "Neg", "Sin", "Cos", "Tanh", "Exp")
UNDISTURBED = {f"op-{name}": "pass" for name in OPERATORS} | {"op-Sin": "fail", "op-Cos": "crash"}
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


@pytest.fixture
def busy(lab):
    lab.install({"*": Fault("slow", amount=0.2), "Sin": "wrong", "Cos": "segfault"})
    lab.cases(*OPERATORS)
    return lab


def survivors(lab):
    """Wait for the workers, whose command lines name the lab's temporary folder, and return any that stay."""
    deadline = time.monotonic() + 30
    while True:
        found = [
            each for each in psutil.process_iter(["cmdline"]) if str(lab.folder) in " ".join(each.info["cmdline"] or ())
        ]
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.1)


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= 5)) for seed in range(50)])
def test_the_same_command_finishes_what_a_killed_run_began(busy, seed):
    rng = random.Random(seed)
    with busy.project.start("run", *busy.arguments("--jobs", "2")) as process:
        seen = [process.stdout.readline() for _ in range(rng.randint(1, len(OPERATORS)))]
        time.sleep(rng.uniform(0, 0.5))
        process.send_signal(SIGNALS[seed % len(SIGNALS)])
        assert "Traceback" not in process.communicate()[0]
    assert survivors(busy) == []
    stored = {result.case for result in Store(busy.project.folder / "reports").results()}
    assert {line.split()[1] for line in seen if line.startswith("[")} <= stored

    finished = busy.run("--jobs", "2")
    assert {cell["case"]: cell["outcome"] for cell in finished.cells} == UNDISTURBED
    assert {cell["case"] for cell in finished.cells if cell["reused"]} == stored


def test_a_store_that_cannot_grow_stops_the_run_and_keeps_what_it_has(busy):
    def limit_files():  # A write past the limit fails as one to a full disk does.
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, resource.RLIM_INFINITY))

    assert busy.run("--out", "warm").code == 1  # The exports are made without the limit.
    busy.python.write_text(busy.python.read_text().replace("#!/bin/sh\n", "#!/bin/sh\nulimit -S -f unlimited\n"))
    done = subprocess.run(
        [sys.executable, "-m", "trtmatrix", "run", *busy.arguments()],
        cwd=busy.project.folder,
        env=busy.project.environment,
        preexec_fn=limit_files,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 3, done.stderr
    assert "Free some space" in done.stderr
    assert survivors(busy) == []
    finished = busy.run()
    assert {cell["case"]: cell["outcome"] for cell in finished.cells} == UNDISTURBED
    assert any(cell["reused"] for cell in finished.cells)
