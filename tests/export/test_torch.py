"""Real torch exports, fed to the fake TensorRT so that they reach `compare`."""

import json
import shutil

import pytest

import fake_tensorrt
from support.project import Project

HEADER = """
import torch
from torch import nn

def inputs(draw):
    return [{"x": draw.floats(2, 8)}, {"x": draw.floats(BATCH, 8)}]

def build():
    return Model()

BATCH = 2

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(8, 8)

    def forward(self, x):
        return forward(self, x)
"""
LYING = """
class Lying(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.sin())
    symbolic = staticmethod(lambda g, x: g.op("Cos", x))

forward = lambda self, x: Lying.apply(x)
"""
DYNAMIC = 'dynamic = { x = { 0 = "batch" }, output = { 0 = "batch" } }'
CASES = {
    "good": ("BATCH = 5\nforward = lambda self, x: self.layer(x).relu()", DYNAMIC),
    "lying": (LYING, ""),
    "frozen": ("BATCH = 5\nforward = lambda self, x: self.layer(x).reshape(int(x.shape[0]), 2, 4)", DYNAMIC),
    "unexportable": ("forward = lambda self, x: torch.linalg.svdvals(x)", ""),
    "vanishing": ("forward = lambda self, x: self.layer(x) * 1e-6", ""),
    "constant": ("forward = lambda self, x: x * 0 + 1", ""),
    "deaf": ("forward = lambda self, x: x * 1e-7 + torch.arange(8.0)", ""),
    "buggy": ("forward = lambda self, x: undefined", ""),
    "crashing": ("import os\nforward = lambda self, x: os.abort() if torch.jit.is_tracing() else x + 1", ""),
    "triggerless": ("forward = lambda self, x: x.tanh()", 'triggers = ["Erf"]'),
    "futuristic": ("forward = lambda self, x: x.tanh()", 'torch = ">=99"'),
    "late-opset": ("forward = lambda self, x: x.tanh()", "opset = 99"),
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The cases are exported on one host and run on another, which has neither them nor torch."""
    folder = tmp_path_factory.mktemp("torch")
    maker, runner = Project(folder / "maker"), Project(folder / "runner")
    for name, (code, toml) in CASES.items():
        maker.write(f"cases/t-{name}/model.py", HEADER + code)
        maker.write(f"cases/t-{name}/case.toml", f'title = "{name}"\n{toml}')
    made = maker.command("export", "--case", "t-*", "--jobs", "1", "--output", runner.folder / "exports")
    assert made.code == 1, made.text
    shutil.rmtree(maker.folder)
    runner.variables |= fake_tensorrt.gpu_variables(folder) | {"TRTMATRIX_CACHE": str(folder / "cache")}
    finished = runner.run(
        "--from", "exports", "--target", f"python:{fake_tensorrt.make(folder / 'trt')}", "--jobs", "1"
    )
    assert not (folder / "cache" / "venvs").exists()
    return lambda name: finished.cell(case=f"t-{name}")


@pytest.mark.parametrize(
    ("name", "outcome", "stage", "words"),
    [
        ("good", "pass", "compare", ""),
        ("lying", "fail", "verify", "is wrong by"),
        ("frozen", "fail", "verify", "Reshape"),
        ("unexportable", "fail", "export", "aten::linalg_svdvals"),
        ("crashing", "crash", "export", "SIGABRT"),
        ("vanishing", "error", None, "vanishes"),
        ("constant", "error", None, "is constant"),
        ("deaf", "error", None, "hardly depend on the inputs"),
        ("buggy", "error", None, "error in the case: NameError"),
        ("futuristic", "skipped", "export", "needs torch >=99"),
        ("late-opset", "skipped", "export", "not 99"),
    ],
)
def test_verdict(exported, name, outcome, stage, words):
    cell = exported(name)
    assert (cell["outcome"], cell["stage"], cell["exporter"]) == (outcome, stage, "torch-2.14")
    assert words in cell["message"]


def test_a_wrong_export_is_not_blamed_on_the_target(exported):
    cell = exported("lying")
    assert [attempt["outcome"] for attempt in cell["attempts"]] == ["pass"]
    assert cell["export"]["verdict"]["notes"] == ["onnx.reference agrees with onnxruntime."]


def test_facts_are_read_back_from_the_file(exported):
    facts = exported("triggerless")["export"]
    assert (facts["opset"], facts["ir_version"], facts["missing_triggers"]) == (13, 7, ["Erf"])
    assert facts["versions"]["torch"].startswith("2.14")


@pytest.mark.slow
def test_every_torch_release_exports_the_same_weights(project):
    import onnx

    project.write("cases/t-good/model.py", HEADER + CASES["good"][0])
    project.write("cases/t-good/case.toml", f'title = "good"\nopset = 13\n{DYNAMIC}')
    exporters = [f"--exporter=torch-{version}" for version in ("1.9", "2.0", "2.14")]
    assert project.command("export", "--case", "t-good", *exporters, "--output", "out").code == 0
    folders = list((project.folder / "out").iterdir())
    weights = {tuple(each.raw_data for each in onnx.load(f / "model.onnx").graph.initializer) for f in folders}
    assert len({json.loads((f / "export.json").read_text())["facts"]["versions"]["torch"] for f in folders}) == 3
    assert len(weights) == 1
