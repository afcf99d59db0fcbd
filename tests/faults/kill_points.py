"""The points at which a test kills a run. Each function returns once the run is there."""

import fcntl
import time


def install(fake_gpu, run, rng):
    pattern = rng.choice(["*/pyvenv.cfg", "*/lib/*/site-packages/tensorrt"])
    run.until(lambda: any((fake_gpu.cache / "venvs").glob(pattern)))
    time.sleep(rng.uniform(0, 0.02))


def graph_export(fake_gpu, run, rng):
    seen, wanted = set(), rng.randint(1, 3)
    run.until(lambda: seen.update((fake_gpu.cache / "exports").glob(".draft-*")) or len(seen) >= wanted)
    time.sleep(rng.uniform(0, 0.02))


def torch_export(fake_gpu, run, rng):
    """The exporter writes the eager outputs before it exports. They move to the draft to be verified."""
    folder, pattern = rng.choice(
        [(fake_gpu.tmp, "*/export/eager.bin"), (fake_gpu.cache / "exports", ".draft-*/eager.bin")]
    )
    run.until(lambda: any(folder.glob(pattern)) or "op-torch" in run.printed_cases)
    time.sleep(rng.uniform(0, 0.02))


def cell(fake_gpu, run, rng):
    wanted = rng.randint(1, 3)
    run.until(lambda: len(run.printed_cases) >= wanted)
    time.sleep(rng.uniform(0, 0.2))


def append(fake_gpu, run, rng):
    _wait_for_run_file(fake_gpu, run)
    wanted = rng.randint(0, 2)
    run.until(lambda: len(run.printed_cases) >= wanted)
    run.freeze_at(fake_gpu.store / "runs", fcntl.DN_MODIFY)


def compression(fake_gpu, run, rng):
    _wait_for_run_file(fake_gpu, run)
    run.freeze_at(fake_gpu.store / "runs", fcntl.DN_CREATE)


def json_file(fake_gpu, run, rng):
    run.freeze_at(run.json.parent, rng.choice([fcntl.DN_CREATE, fcntl.DN_MODIFY]))


def site(fake_gpu, run, rng):
    """As the draft of the site is begun, or as the first of its parts is put in place."""
    folder, pattern = fake_gpu.store / "site", rng.choice([".draft", ".draft/index.html"])
    folder.mkdir(parents=True, exist_ok=True)
    run.freeze_at(folder, fcntl.DN_CREATE)
    while not (folder / pattern).exists():
        run.freeze_at(folder, fcntl.DN_CREATE)


WRITES = (append, compression, json_file, site)


def _wait_for_run_file(fake_gpu, run):
    run.until(lambda: any(f"-{run.process.pid}-" in path.read_text() for path in fake_gpu.store.glob("runs/*.jsonl")))
