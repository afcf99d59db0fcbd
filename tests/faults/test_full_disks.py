"""A disk that is really full, as a small tmpfs, blames no model and costs no finished result."""

import errno
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from containers.engine import AS_ROOT, as_root
from faults.watching import assert_tidy, gate, outcomes, reused, started, stored, survivors
from standin import Fault
from support.project import lacking

#: Its weights, and so its engine, take 1 MiB.
HEAVY_MODEL = """
    import numpy as np
    from onnx import numpy_helper
    from trtmatrix.exporting.graphs import from_text

    def build():
        model = from_text("g (float[4,16] x) => (float[4,131072] y) { y = MatMul(x, w) }", 13)
        model.graph.initializer.append(numpy_helper.from_array(np.ones((16, 131072), np.float32), "w"))
        return model

    def inputs(draw):
        return [{"x": draw.floats(4, 16)}]
"""


class Disk:
    def __init__(self, folder):
        self.folder, self._ballast = folder, folder / "ballast"

    def fill(self, spare=0):
        with self._ballast.open("ab", buffering=0) as ballast:
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                while True:
                    ballast.write(bytes(1 << 20))
            ballast.truncate(ballast.tell() - spare)

    def free(self):
        self._ballast.unlink()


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


def add_heavy_case(lab):
    lab.cases("MatMul")
    lab.project.write("cases/op-MatMul/model.py", HEAVY_MODEL)


def test_a_store_that_fills_stops_the_run_and_keeps_what_it_has(lab, small_disk):
    disk = small_disk(lab.store)
    lab.cases("Abs", "Neg")
    with gate(lab) as held:
        # With that log, the result does not fit into what is left of the file's last block.
        lab.install({"Neg": [Fault("wait", message=str(held)), Fault("flood", amount=1), Fault("reject", "build")]})
        with started(lab.project, *lab.arguments()) as run:
            run.until(lambda: run.announced)
            disk.fill()
            held.unlink()
            stopped = run.finish()
    assert (stopped.code, stored(lab)) == (3, {"Abs": "pass"})
    assert "Free some space" in stopped.text
    assert survivors(lab) == []

    still_full = lab.run()
    assert (still_full.code, stored(lab)) == (3, {"Abs": "pass"})
    assert "Free some space" in still_full.text

    disk.free()
    finished = lab.run()
    assert (outcomes(finished), reused(finished)) == ({"Abs": "pass", "Neg": "fail"}, {"Abs"})
    assert_tidy(lab)


@pytest.mark.slow
def test_a_store_with_room_for_the_results_and_none_for_the_site_keeps_the_old_site(lab, small_disk):
    disk = small_disk(lab.store)
    lab.cases("Abs")
    lab.run()
    front = (lab.store / "site" / "index.html").read_text()
    lab.cases("Neg")
    disk.fill(spare=32 << 10)
    cramped = lab.run()
    assert (cramped.code, outcomes(cramped)) == (3, {"Abs": "pass", "Neg": "pass"})
    assert "The results are safe" in cramped.text
    assert (lab.store / "site" / "index.html").read_text() == front
    assert_tidy(lab)
    disk.free()
    assert lab.project.command("report").code == 0
    assert any("op-Neg" in page.read_text() for page in lab.store.glob("site/**/*.html"))


@pytest.mark.parametrize("place", ["cache", "tmp"])
def test_a_model_that_does_not_fit_is_an_error_and_is_tried_again(lab, small_disk, place):
    disk = small_disk(getattr(lab, place))
    lab.cases("Abs")
    add_heavy_case(lab)
    disk.fill(spare=4 << 20)  # Room for the smoke test.
    cramped = lab.run()
    assert (cramped.code, outcomes(cramped)) == (3, {"Abs": "pass", "MatMul": "error"})
    assert "Free some disk space" in cramped.text
    assert_tidy(lab)

    disk.free()
    finished = lab.run()
    assert (finished.code, outcomes(finished), reused(finished)) == (0, {"Abs": "pass", "MatMul": "pass"}, {"Abs"})


def test_an_install_that_does_not_fit_gives_its_space_back(lab, small_disk):
    disk = small_disk(lab.cache)
    lab.catalogue_wheel()
    lab.cases("Abs")
    disk.fill(spare=128 << 10)
    cramped = lab.run()
    assert (cramped.code, outcomes(cramped)) == (3, {"Abs": "error"})
    assert "No space left" in cramped.cell()["message"]
    assert not any(lab.cache.glob("venvs/*/"))

    disk.free()
    assert outcomes(lab.run()) == {"Abs": "pass"}
    shutil.rmtree(lab.cache / "observed")
    disk.fill()  # All that a run needs is there, so it can do without remembering.
    assert outcomes(lab.run("--fresh")) == {"Abs": "pass"}
    assert_tidy(lab)


def test_no_room_for_the_json_is_trouble_with_the_host_and_not_bad_usage(lab):
    lab.cases("Abs")
    finished = lab.project.command("run", *lab.arguments(), "--json", "/dev/full")
    assert finished.code == 3
    assert "No space left" in finished.text
    assert lab.run().cell()["reused"]
