"""`trtmatrix upgrade` on fakes of TensorRT. tests/test_action.py runs it on real TensorRT-RTX."""

from xml.etree import ElementTree

import pytest

import trtmatrix
from fake_tensorrt import Fault
from support import networks
from support.fakes import add_targets


def test_what_breaks_what_is_fixed_what_fails_on_both_and_what_is_slower(project):
    old = {"Tanh": "reject", "Sin": "reject"}
    new = {"Sigmoid": "wrong", "Sin": "reject", "Relu": Fault("slow", amount=0.02)}
    add_targets(project, old=("10.8.0.43", old), new=("10.9.0.34", new))
    operators = {"breaks": "Sigmoid", "fixed": "Tanh", "fails-on-both": "Sin", "slower": "Relu"}
    paths = [networks.simple(project.folder / f"{name}.onnx", f"y = {each}(x)") for name, each in operators.items()]
    files = ("--markdown", "ci/u.md", "--junit", "ci/u.xml")
    done = project.with_json("upgrade", *paths, "--from", "old", "--to", "new", "--latency", *files)
    assert (done.code, len(done.cells)) == (1, 8), done.text
    assert {each["case"]: each["effect"] for each in done.document["models"]} == {name: name for name in operators}
    assert [change["kind"] for change in done.document["changes"]] == ["regressed", "fixed", "slower"]
    assert "From old to new: 1 of 4 breaks. Fixed: 1. Failing on both: 1. Slower: 1." in done.text
    assert "| `breaks (fp32)` | pass" in (project.folder / "ci/u.md").read_text()
    assert ElementTree.parse(project.folder / "ci/u.xml").getroot().get("failures") == "1"


@pytest.mark.slow
def test_from_python(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    model = networks.simple(project.folder / "m.onnx", "y = Swish(x)", 24)
    result = trtmatrix.upgrade(model, from_target="rtx-1.4", to_target="rtx-1.7", require="build")
    assert (result.ok, result.effects["fixed"], len(result.to_frame())) == (True, ["m"], 2), result
    assert "Fixed: 1 (1 with numbers not checked)" in result.conclusion


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--to", "rtx-1.6"], "two different targets"),
        (["--to", "rtx-*"], "Name one"),
        (["--to", "rtx-9"], "No target matches"),
        (["--to", "rtx-1.7", "--frontend", "python", "--frontend", "trtexec"], "one --frontend"),
    ],
)
def test_bad_targets(project, arguments, words):
    done = project.command("upgrade", "m.onnx", "--from", "rtx-1.6", *arguments)
    assert (done.code, words in done.text) == (2, True), done.text
