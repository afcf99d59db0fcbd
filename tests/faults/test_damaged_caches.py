"""A cached file that was cut short is made again, and no model is blamed for it."""

import os
import shutil

import pytest

from faults.watching import assert_tidy, gate, outcomes, reused, started
from standin import Fault
from standin.wheel import LIBRARY
from trtmatrix.exporting.export import Export
from trtmatrix.exporting.suite.recipes import INDEX, suite_recipes


def cut_short(path):
    """In place, as a failing disk does, so that its hard links suffer too. Returns the size that it had."""
    size = path.stat().st_size
    os.truncate(path, size // 2)
    return size


def exports(lab):
    """The cached exports. Drafts and the simulations of rounding lie in the same folder."""
    return [manifest.parent for manifest in lab.cache.glob("exports/[!.]*/export.json")]


def test_a_simulation_that_is_cut_is_made_again(lab):
    lab.cases("Sin")
    lab.run()
    files = list(lab.cache.glob("exports/reference-*/*"))
    assert files
    for path in files:
        size = cut_short(path)
        finished = lab.run("--fresh")
        assert (finished.code, outcomes(finished), path.stat().st_size) == (0, {"Sin": "pass"}, size)


def test_an_export_is_made_again_whichever_file_is_cut(lab):
    files = {"Abs": "model.onnx", "Neg": "tensors.bin", "Sin": "export.json"}
    lab.cases(*files)
    lab.run()
    for folder in exports(lab):
        cut_short(folder / files[Export.load(folder).label.case.removeprefix("op-")])
    finished = lab.run("--fresh")
    assert (finished.code, outcomes(finished)) == (0, dict.fromkeys(files, "pass"))
    assert len([Export.load(folder) for folder in exports(lab)]) == len(files)
    assert_tidy(lab)


def test_an_export_that_is_cut_or_removed_during_a_run_is_an_error(lab):
    files = {"Neg": "model.onnx", "Sin": "tensors.bin", "Tanh": None}
    lab.cases("Abs", *files)
    with gate(lab) as held:
        lab.install({"Abs": Fault("wait", message=str(held))})
        with started(lab.project, *lab.arguments()) as run:
            run.until(lambda: lab.builds("Abs") and len(exports(lab)) == 4)
            for folder in exports(lab):
                name = Export.load(folder).label.case.removeprefix("op-")
                if name in files:
                    cut_short(folder / files[name]) if files[name] else shutil.rmtree(folder)
            held.unlink()
            damaged = run.finish()
    assert (damaged.code, outcomes(damaged)) == (3, {"Abs": "pass"} | dict.fromkeys(files, "error"))
    finished = lab.run()
    assert (finished.code, reused(finished)) == (0, {"Abs"})
    assert_tidy(lab)


def test_a_carried_export_that_is_cut_is_refused_by_name(lab):
    lab.cases("Abs")
    lab.project.command("export", "--case", "op-Abs", "--output", "carried")
    cut_short(*lab.project.folder.glob("carried/*/tensors.bin"))
    refused = lab.run("--from", "carried")
    assert refused.code == 2 and "tensors.bin is cut short" in refused.text
    assert lab.builds("Abs") == []


@pytest.mark.slow
def test_a_virtual_environment_and_what_it_said_of_itself_are_mended(lab):
    lab.catalogue_wheel()
    lab.cases("Abs")
    lab.run()
    cut_short(*lab.cache.glob("observed/*.json"))
    assert reused(lab.run()) == {"Abs"}

    (library,) = lab.cache.glob(f"venvs/*/lib/*/site-packages/{LIBRARY}")
    size = cut_short(library)
    lab.cases("Neg")
    finished = lab.run()
    assert (outcomes(finished), reused(finished)) == ({"Abs": "pass", "Neg": "pass"}, {"Abs"})
    assert f"{LIBRARY} is cut short" in finished.text
    assert library.stat().st_size == size

    # uv's own cache still holds the damaged file, and offers it to the next install.
    assert lab.project.command("clean", "--venvs").code == 0
    assert reused(lab.run()) == {"Abs", "Neg"}
    assert library.stat().st_size == size
    assert_tidy(lab)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "at_first"), [(INDEX, "pass"), ("test_abs--default/model.onnx", "error")])
def test_the_suite_is_written_again(lab, name, at_first):
    written = suite_recipes()[0].root
    cut_short(shutil.copytree(written, lab.cache / "exports" / written.name) / name)
    arguments = ("--suite", "onnx", "--case", "test_abs", "--target", "trt")
    assert [lab.project.run(*arguments).cell()["outcome"] for _ in range(2)] == [at_first, "pass"]
    assert_tidy(lab)
