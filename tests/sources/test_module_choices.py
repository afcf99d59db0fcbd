"""The choices for a user's module that need no torch: its name, its exporters, its opsets and its samples."""

import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtmatrix.config.catalog import load_catalog
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import InputError
from trtmatrix.sources import module_exporters
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.sources.module_exporters import choose_exporters, default_opsets
from trtmatrix.sources.module_spec import ModuleSpec, is_module, module_names, parse_module
from trtmatrix.worker.exporter import ModuleInfo
from trtmatrix.worker.module_samples import OptionError, plan_samples

SHAPES = st.tuples(st.integers(1, 4), st.integers(1, 4))


def chosen(*names):
    return choose_exporters(load_catalog(), names, RunControl.within(None), lambda note: None)


@given(st.lists(st.sampled_from(["net", ".py", ":", "make", "/", " ", ".onnx", "é", "\0"]), max_size=6).map("".join))
def test_any_argument_is_a_file_a_module_or_an_input_error(text):
    if is_module(Path(text)):
        with pytest.raises(InputError):
            parse_module(Path("no-such-folder", text.lstrip("/")))


def test_a_colon_does_not_make_a_module_of_an_onnx_file(tmp_path):
    (tmp_path / "net.py:make.onnx").touch()
    (tmp_path / "a:b.py").touch()
    assert not is_module(tmp_path / "net.py:make.onnx")
    assert parse_module(tmp_path / "a:b.py:make") == ModuleSpec(tmp_path / "a:b.py", "make")


def test_modules_get_different_names():
    specs = [ModuleSpec(Path(f"/{folder}/net.py"), name) for folder, name in ("af", "bf", "bg")]
    assert module_names(specs) == ["a/net:f", "b/net:f", "net:g"]


def test_an_environment_exports_in_both_modes_unless_one_is_named():
    python = f"python:{sys.executable}"
    assert [(each.name, each.mode) for each in chosen(python)] == [
        (f"torchscript:{python}", "torchscript"),
        (f"dynamo:{python}", "dynamo"),
    ]
    assert [each.mode for each in chosen(f"dynamo:{python}", "torch-2.14")] == ["dynamo", "torchscript"]
    assert len({each.pip for each in chosen("pip:torch==2.9.0")}) == 1


def test_the_active_python_is_used_if_it_has_torch(tmp_path, monkeypatch):
    monkeypatch.setattr(module_exporters, "find_spec", lambda name: None)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path))
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    python = tmp_path / "bin" / "python"
    python.parent.mkdir()
    python.write_text(f'#!/bin/sh\nPYTHONPATH={tmp_path} exec {sys.executable} -S "$@"\n')
    python.chmod(0o755)
    assert [each.name for each in chosen()] == ["torch-2.14", "torch-2.14-dynamo"]
    (tmp_path / "torch.py").touch()
    assert {each.interpreter for each in chosen()} == {str(python)}


@pytest.mark.parametrize(
    ("name", "known", "opsets"),
    [("torch-1.9", {}, [13]), ("torch-2.0", {}, [17, 18]), ("torch-2.14-dynamo", {"dynamo": [18, 18]}, [18])],
)
def test_an_older_torch_gets_the_opsets_that_it_has(name, known, opsets):
    assert default_opsets(*chosen(name), ModuleInfo(opsets=known)) == opsets


@given(SHAPES, st.lists(SHAPES, max_size=2), st.lists(st.none() | SHAPES, min_size=3, max_size=3))
def test_every_sample_fits_the_graph_and_the_profile(example, shapes, bounds):
    ranges = {f"{name}_shapes": {"x": each} for name, each in zip(("min", "opt", "max"), bounds, strict=True) if each}
    options = CheckOptions(shapes=[{"x": each} for each in shapes], **ranges)
    try:
        plan = plan_samples({"x": example, "fixed": (3,)}, options.model_dump(mode="json"))
    except OptionError:
        assert ranges
        return
    tried = [sample.shapes["x"] for sample in plan.samples]
    assert set(shapes) | set(filter(None, bounds[::2])) <= set(tried)
    assert "fixed" not in plan.axes
    for axis in range(2):
        sizes = {shape[axis] for shape in (*tried, plan.traced.shapes["x"], *plan.profile.get("x", {}).values())}
        assert len(sizes) == 1 or axis in plan.axes["x"]
        if ranges:
            assert all(plan.profile["x"]["min"][axis] <= each[axis] <= plan.profile["x"]["max"][axis] for each in tried)


def test_batch_is_the_first_axis_of_the_inputs_that_share_it():
    options = CheckOptions(shapes=[{"batch": (5,)}]).model_dump(mode="json")
    plan = plan_samples({"step": (), "x": (2, 8), "mask": (2,), "table": (3, 8)}, options)
    assert plan.samples[0].shapes == {"step": (), "x": (5, 8), "mask": (5,), "table": (3, 8)}
    assert plan.axes == {"x": {0: "size_0"}, "mask": {0: "size_0"}}
