import numpy as np
import onnx
import pytest

import fake_tensorrt
from trtmatrix.graph.queries import from_text

LOOKUP = """
g (int64[batch,length] ids, float[batch,length,2] x) => (float[batch,length,2] y)
<float[3,2] table = {1, 2, 3, 4, 5, 6}> { rows = Gather(table, ids) y = Add(rows, x) }
"""


def save(project, text, **options):
    model = from_text(text, 13)
    for tensor in model.graph.initializer:  # Only raw data can be external.
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    onnx.save(model, project.folder / "given.onnx", **options)


@pytest.mark.parametrize("options", [["--graph"], []], ids=["graph", "torch"])
def test_a_template_runs_at_once(project, options):
    assert project.command("new", "own", *options).code == 0
    finished = project.run("--case", "own", "--target", "rtx-1.7")
    assert (finished.code, finished.cell()["export"]["verdict"]["outcome"]) == (0, "pass")


def test_a_file_becomes_a_case_that_stands_alone(project, tmp_path):
    save(project, LOOKUP, save_as_external_data=True, location="weights", size_threshold=0)
    assert project.command("new", "own", "--from", "given.onnx").code == 0
    for name in ("given.onnx", "weights"):
        (project.folder / name).unlink()
    project.variables |= fake_tensorrt.gpu_variables(tmp_path)
    finished = project.run("--case", "own", "--target", f"python:{fake_tensorrt.make(tmp_path / 'trt')}")
    assert (finished.code, finished.cell()["outcome"]) == (0, "pass")
    assert len({np.load(path)["ids"].shape for path in project.folder.glob("cases/own/*.npz")}) == 2


def test_given_sizes_and_a_type_that_numpy_lacks_are_kept(project):
    save(project, "g (bfloat16[n,4] x) => (float[n,4] y) { y = Cast <to = 1> (x) }")
    assert project.command("new", "own", "--from", "given.onnx", "--shapes", "x:7x4").code == 0
    assert np.load(project.folder / "cases/own/inputs.npz")["x"].shape == (7, 4)
    finished = project.run("--case", "own", "--target", "rtx-1.7")
    assert (finished.code, finished.cell()["export"]["types"]) == (0, ["bfloat16", "float"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["mine"], "exists already"),
        (["gelu"], "exists already"),
        (["../outside"], "not a valid name"),
        (["x" * 300], "too long"),
        (["own", "--from", "absent.onnx"], "does not exist"),
        (["own", "--from", "cases/mine/model.py"], "ONNX"),
        (["own", "--from", "given.onnx", "--shapes", "idz:1x2"], "'ids'"),
        (["own", "--shapes", "x:1"], "go with --from"),
    ],
)
def test_a_refusal_changes_nothing(project, arguments, words):
    project.graph_case("mine")
    save(project, LOOKUP)

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in project.folder.parent.rglob("*")}

    before = contents()
    finished = project.command("new", *arguments)
    assert (finished.code, contents()) == (2, before)
    assert words in finished.text
