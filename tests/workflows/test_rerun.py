"""The command that the site shows for a cell is really run, and must give the target the same work."""

import shlex

import numpy as np
import pytest

from support import networks
from support.fakes import add_targets
from trtmatrix.report.cell_data import rerun_command
from trtmatrix.store.store import Store


def assert_same_cell_again(project, store, first, *, is_private):
    done = project.with_json(*shlex.split(rerun_command(first, is_private=is_private))[1:], "--out", store.root)
    again = store.latest()[first.cell]
    assert (len(done.cells), again.run != first.run, again.reused) == (1, True, False), done.text
    assert (again.key, again.outcome, again.arguments) == (first.key, first.outcome, first.arguments)


def test_a_users_model_with_its_name_inputs_and_settings_from_another_folder(project):
    add_targets(project, trt=("10.8.0.43", {"Sigmoid": "wrong"}))
    own = project.write("containers/own.toml", '[targets.own]\nextends = "trt"\nsettings.optimization_level = 0')
    own.rename(own.with_name("zz.toml"))
    for folder, body in (("v 1", "y = Relu(x)"), ("v2", "y = Sigmoid(x)")):
        networks.simple(project.folder / folder / "model.onnx", body, shape="n,16")
    np.savez(project.folder / "in.npz", x=np.linspace(-1, 1, 48, dtype=np.float32).reshape(3, 16))
    options = (
        "--inputs in.npz --max-shapes x:5x16 --precision fp16 --rtol 0.003 --timeout 500 --setting workspace_mib=64"
    )
    project.command("check", "v 1/model.onnx", "v2/model.onnx", "--target", "own", *options.split())
    store = Store(project.folder / "trtmatrix-private")
    first = next(each for each in store.results() if each.case == "v2/model")
    assert first.outcome == "fail"
    (project.folder / "elsewhere").mkdir()
    (project.folder / "containers").rename(project.folder / "elsewhere/containers")
    project.folder /= "elsewhere"
    assert_same_cell_again(project, store, first, is_private=True)


@pytest.mark.slow
def test_an_export_whose_case_this_host_lacks(project):
    add_targets(project, trt=("10.8.0.43", {}))
    project.graph_case("relu")
    project.command("export", "--case", "relu", "--output", "exports")
    (project.folder / "cases").rename(project.folder / "gone")
    project.run("--from", "exports", "--target", "trt", "--latency")
    store = Store(project.folder / "reports")
    (first,) = store.results()
    assert_same_cell_again(project, store, first, is_private=False)
