"""A cached file that was truncated is made again, and no model is blamed for it."""

import os
import shutil

import pytest

from fake_tensorrt import Fault
from fake_tensorrt.wheel import LIBRARY
from faults.processes import assert_no_leftovers, gate, outcomes, reused, started
from trtmatrix.export.manifest import Export
from trtmatrix.sources.onnx_suite.source import INDEX, suite_sources


def truncate(path):
    """Halve the file in place, as a failing disk might, so that its hard links change too. Return its old size."""
    size = path.stat().st_size
    os.truncate(path, size // 2)
    return size


def exports(fake_gpu):
    """The cached exports. Drafts and the simulations of rounding lie in the same folder."""
    return [manifest.parent for manifest in fake_gpu.cache.glob("exports/[!.]*/export.json")]


def test_a_simulation_that_is_truncated_is_made_again(fake_gpu):
    fake_gpu.cases("Sin")
    fake_gpu.run()
    files = list(fake_gpu.cache.glob("exports/reference-*/*"))
    assert files
    for path in files:
        size = truncate(path)
        finished = fake_gpu.run("--fresh")
        assert (finished.code, outcomes(finished), path.stat().st_size) == (0, {"Sin": "pass"}, size)


def test_an_export_is_made_again_whichever_file_is_truncated(fake_gpu):
    files = {"Abs": "model.onnx", "Neg": "tensors.bin", "Sin": "export.json"}
    fake_gpu.cases(*files)
    fake_gpu.run()
    for folder in exports(fake_gpu):
        truncate(folder / files[Export.load(folder).label.case.removeprefix("op-")])
    finished = fake_gpu.run("--fresh")
    assert (finished.code, outcomes(finished)) == (0, dict.fromkeys(files, "pass"))
    assert len([Export.load(folder) for folder in exports(fake_gpu)]) == len(files)
    assert_no_leftovers(fake_gpu)


def test_an_export_that_is_truncated_or_removed_during_a_run_is_an_error(fake_gpu):
    files = {"Neg": "model.onnx", "Sin": "tensors.bin", "Tanh": None}
    fake_gpu.cases("Abs", *files)
    with gate(fake_gpu) as held:
        fake_gpu.install({"Abs": Fault("wait", message=str(held))})
        with started(fake_gpu.project, *fake_gpu.arguments()) as run:
            run.until(lambda: fake_gpu.builds("Abs") and len(exports(fake_gpu)) == 4)
            for folder in exports(fake_gpu):
                name = Export.load(folder).label.case.removeprefix("op-")
                if name in files:
                    truncate(folder / files[name]) if files[name] else shutil.rmtree(folder)
            held.unlink()
            damaged = run.finish()
    assert (damaged.code, outcomes(damaged)) == (3, {"Abs": "pass"} | dict.fromkeys(files, "error"))
    finished = fake_gpu.run()
    assert (finished.code, reused(finished)) == (0, {"Abs"})
    assert_no_leftovers(fake_gpu)


def test_a_copied_export_that_is_truncated_is_refused_by_name(fake_gpu):
    fake_gpu.cases("Abs")
    fake_gpu.project.command("export", "--case", "op-Abs", "--output", "copied")
    truncate(*fake_gpu.project.folder.glob("copied/*/tensors.bin"))
    refused = fake_gpu.run("--from", "copied")
    assert refused.code == 2 and "tensors.bin is cut short" in refused.text
    assert fake_gpu.builds("Abs") == []


@pytest.mark.slow
def test_a_virtual_environment_and_its_cached_probe_are_repaired(fake_gpu):
    fake_gpu.catalogue_wheel()
    fake_gpu.cases("Abs")
    fake_gpu.run()
    truncate(*fake_gpu.cache.glob("observed/*.json"))
    assert reused(fake_gpu.run()) == {"Abs"}

    (library,) = fake_gpu.cache.glob(f"venvs/*/lib/*/site-packages/{LIBRARY}")
    size = truncate(library)
    fake_gpu.cases("Neg")
    finished = fake_gpu.run()
    assert (outcomes(finished), reused(finished)) == ({"Abs": "pass", "Neg": "pass"}, {"Abs"})
    assert f"{LIBRARY} is cut short" in finished.text
    assert library.stat().st_size == size

    # uv's own cache still holds the damaged file, and offers it to the next install.
    assert fake_gpu.project.command("clean", "--venvs").code == 0
    assert reused(fake_gpu.run()) == {"Abs", "Neg"}
    assert library.stat().st_size == size
    assert_no_leftovers(fake_gpu)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "at_first"), [(INDEX, "pass"), ("test_abs--default/model.onnx", "error")])
def test_the_suite_is_written_again(fake_gpu, name, at_first):
    written = suite_sources()[0].root
    truncate(shutil.copytree(written, fake_gpu.cache / "exports" / written.name) / name)
    arguments = ("--suite", "onnx", "--case", "test_abs", "--target", "trt")
    assert [fake_gpu.project.run(*arguments).cell()["outcome"] for _ in range(2)] == [at_first, "pass"]
    assert_no_leftovers(fake_gpu)
