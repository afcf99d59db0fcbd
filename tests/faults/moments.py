"""The points of a run at which it can be caught. Each function returns once the run is there."""

import fcntl
import time


def install(lab, run, rng):
    sign = rng.choice(["*/pyvenv.cfg", "*/lib/*/site-packages/tensorrt"])
    run.until(lambda: any((lab.cache / "venvs").glob(sign)))
    time.sleep(rng.uniform(0, 0.02))


def graph_export(lab, run, rng):
    seen, wanted = set(), rng.randint(1, 3)
    run.until(lambda: seen.update((lab.cache / "exports").glob(".draft-*")) or len(seen) >= wanted)
    time.sleep(rng.uniform(0, 0.02))


def torch_export(lab, run, rng):
    """The exporter writes the eager outputs before it exports. They move to the draft to be verified."""
    folder, sign = rng.choice([(lab.tmp, "*/export/eager.bin"), (lab.cache / "exports", ".draft-*/eager.bin")])
    run.until(lambda: any(folder.glob(sign)) or "op-torch" in run.announced)
    time.sleep(rng.uniform(0, 0.02))


def cell(lab, run, rng):
    wanted = rng.randint(1, 3)
    run.until(lambda: len(run.announced) >= wanted)
    time.sleep(rng.uniform(0, 0.2))


def append(lab, run, rng):
    _begun(lab, run)
    wanted = rng.randint(0, 2)
    run.until(lambda: len(run.announced) >= wanted)
    run.freeze_at(lab.store / "runs", fcntl.DN_MODIFY)


def compression(lab, run, rng):
    _begun(lab, run)
    run.freeze_at(lab.store / "runs", fcntl.DN_CREATE)


def json_file(lab, run, rng):
    run.freeze_at(run.json.parent, rng.choice([fcntl.DN_CREATE, fcntl.DN_MODIFY]))


def site(lab, run, rng):
    """As the draft of the site is begun, or as the first of its parts is put in place."""
    folder, sign = lab.store / "site", rng.choice([".draft", ".draft/index.html"])
    folder.mkdir(parents=True, exist_ok=True)
    run.freeze_at(folder, fcntl.DN_CREATE)
    while not (folder / sign).exists():
        run.freeze_at(folder, fcntl.DN_CREATE)


WRITES = (append, compression, json_file, site)


def _begun(lab, run):
    run.until(lambda: any(f"-{run.process.pid}-" in path.read_text() for path in lab.store.glob("runs/*.jsonl")))
