"""A user's file and the pieces cut from it lie outside the cache, and must reach a container all the same."""

import numpy as np
import onnx
import pytest

from support import networks


@pytest.mark.slow
def test_check_and_reduce_in_an_image(project, dockerd, rtx, tmp_path):
    project.variables = {"CUDA_VISIBLE_DEVICES": ""}
    weights = {"external": True, "w": np.ones((4, 16), np.float32)}
    good = networks.simple(tmp_path / "mes modèles" / "good.onnx", "y = Add(x, w)", **weights)
    bad = networks.simple(tmp_path / "other" / "bad.onnx", "a = Add(x, w) b = Custom(a) y = Relu(b)", **weights)
    target = ("--target", f"image:{rtx.reference}")
    done = project.with_json("check", good, bad, *target)
    assert {cell["case"]: cell["outcome"] for cell in done.cells} == {"good": "built", "bad": "fail"}
    assert project.command("reduce", bad, *target, "--output", "small.onnx").code == 0
    assert [node.op_type for node in onnx.load(project.folder / "small.onnx").graph.node] == ["Custom"]
