"""A disk that is really full, as a small tmpfs, blames no model and costs no finished result."""

import errno
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from environments.docker.docker_daemon import AS_ROOT, as_root
from fake_tensorrt import Fault
from faults.processes import assert_no_leftovers, gate, leftover_processes, outcomes, reused, started, stored
from support.project import lacking

#: Its weights, and so its engine, take 1 MiB.
HEAVY_MODEL = """
    import numpy as np
    from onnx import numpy_helper
    from trtmatrix.graph.queries import from_text

    def build():
        model = from_text("g (float[4,16] x) => (float[4,131072] y) { y = MatMul(x, w) }", 13)
        model.graph.initializer.append(numpy_helper.from_array(np.ones((16, 131072), np.float32), "w"))
        return model

    def inputs(draw):
        return [{"x": draw.floats(4, 16)}]
"""


class Disk:
    def __init__(self, folder):
        self.folder, self._filler = folder, folder / "filler"

    def fill(self, spare=0):
        with self._filler.open("ab", buffering=0) as filler:
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                while True:
                    filler.write(bytes(1 << 20))
            filler.truncate(filler.tell() - spare)

    def free(self):
        self._filler.unlink()


@pytest.fixture
def small_disk():
    with ExitStack() as stack:

        def mount(folder):
            folder.mkdir(parents=True, exist_ok=True)
            command = [*AS_ROOT, "mount", "-t", "tmpfs", "-o", f"size=32m,uid={os.getuid()}", "tmpfs", folder]
            if not shutil.which(command[0]) or subprocess.run(command, capture_output=True).returncode:
                lacking("Root, or sudo without a password, which mounting a small disk needs,")
            stack.callback(as_root, "umount", "--lazy", folder)
            return Disk(folder)

        yield mount


def add_heavy_case(fake_gpu):
    fake_gpu.cases("MatMul")
    fake_gpu.project.write("cases/op-MatMul/model.py", HEAVY_MODEL)


def test_a_store_that_fills_stops_the_run_and_keeps_what_it_has(fake_gpu, small_disk):
    disk = small_disk(fake_gpu.store)
    fake_gpu.cases("Abs", "Neg")
    with gate(fake_gpu) as held:
        # With that log, the result does not fit into what is left of the file's last block.
        fake_gpu.install(
            {"Neg": [Fault("wait", message=str(held)), Fault("flood", amount=1), Fault("reject", "build")]}
        )
        with started(fake_gpu.project, *fake_gpu.arguments()) as run:
            run.until(lambda: run.printed_cases)
            disk.fill()
            held.unlink()
            stopped = run.finish()
    assert (stopped.code, stored(fake_gpu)) == (3, {"Abs": "pass"})
    assert "Free some space" in stopped.text
    assert leftover_processes(fake_gpu) == []

    still_full = fake_gpu.run()
    assert (still_full.code, stored(fake_gpu)) == (3, {"Abs": "pass"})
    assert "Free some space" in still_full.text

    disk.free()
    finished = fake_gpu.run()
    assert (outcomes(finished), reused(finished)) == ({"Abs": "pass", "Neg": "fail"}, {"Abs"})
    assert_no_leftovers(fake_gpu)


@pytest.mark.slow
def test_a_store_with_room_for_the_results_and_none_for_the_site_keeps_the_old_site(fake_gpu, small_disk):
    disk = small_disk(fake_gpu.store)
    fake_gpu.cases("Abs")
    fake_gpu.run()
    front = (fake_gpu.store / "site" / "index.html").read_text()
    fake_gpu.cases("Neg")
    disk.fill(spare=32 << 10)
    disk_full = fake_gpu.run()
    assert (disk_full.code, outcomes(disk_full)) == (3, {"Abs": "pass", "Neg": "pass"})
    assert "The results are safe" in disk_full.text
    assert (fake_gpu.store / "site" / "index.html").read_text() == front
    assert_no_leftovers(fake_gpu)
    disk.free()
    assert fake_gpu.project.command("report").code == 0
    assert any("op-Neg" in page.read_text() for page in fake_gpu.store.glob("site/**/*.html"))


@pytest.mark.parametrize("place", ["cache", "tmp"])
def test_a_model_that_does_not_fit_is_an_error_and_is_tried_again(fake_gpu, small_disk, place):
    disk = small_disk(getattr(fake_gpu, place))
    fake_gpu.cases("Abs")
    add_heavy_case(fake_gpu)
    disk.fill(spare=4 << 20)  # Room for the smoke test.
    disk_full = fake_gpu.run()
    assert (disk_full.code, outcomes(disk_full)) == (3, {"Abs": "pass", "MatMul": "error"})
    assert "Free some disk space" in disk_full.text
    assert_no_leftovers(fake_gpu)

    disk.free()
    finished = fake_gpu.run()
    assert (finished.code, outcomes(finished), reused(finished)) == (0, {"Abs": "pass", "MatMul": "pass"}, {"Abs"})


def test_an_install_that_does_not_fit_gives_its_space_back(fake_gpu, small_disk):
    disk = small_disk(fake_gpu.cache)
    fake_gpu.catalogue_wheel()
    fake_gpu.cases("Abs")
    disk.fill(spare=128 << 10)
    disk_full = fake_gpu.run()
    assert (disk_full.code, outcomes(disk_full)) == (3, {"Abs": "error"})
    assert "No space left" in disk_full.cell()["message"]
    assert not any(fake_gpu.cache.glob("venvs/*/"))

    disk.free()
    assert outcomes(fake_gpu.run()) == {"Abs": "pass"}
    shutil.rmtree(fake_gpu.cache / "observed")
    disk.fill()  # All that a run needs is there, so it works without writing to the cache.
    assert outcomes(fake_gpu.run("--fresh")) == {"Abs": "pass"}
    assert_no_leftovers(fake_gpu)


def test_no_room_for_the_json_is_a_host_error_and_not_bad_usage(fake_gpu):
    fake_gpu.cases("Abs")
    finished = fake_gpu.project.command("run", *fake_gpu.arguments(), "--json", "/dev/full")
    assert finished.code == 3
    assert "No space left" in finished.text
    assert fake_gpu.run().cell()["reused"]
