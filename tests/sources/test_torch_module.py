"""Users' modules in a real torch. One session serves all tests, so torch is imported once."""

import textwrap
from pathlib import Path

import numpy as np
import pytest

from trtmatrix.config.catalog import load_catalog
from trtmatrix.errors import InputError
from trtmatrix.session import Session
from trtmatrix.workflows.load_model import FileOptions, load_files

HEADER = """\
import collections, dataclasses, os
import numpy as np
import torch
from torch import nn

X = torch.linspace(-2, 2, 16).reshape(2, 8)

def module(forward):
    return type("Net", (nn.Module,), {"forward": forward})()
"""


@pytest.fixture(scope="module")
def session():
    with Session(load_catalog(), jobs=1) as opened:
        yield opened


@pytest.fixture
def load(session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(code=None, argument="net.py:make", **options):
        if code is not None:
            Path("net.py").write_text(HEADER + textwrap.dedent(code))
        options = {"exporter": ["torch-2.14"], "opset": [17]} | options
        return load_files(session, [Path(argument)], FileOptions(**options))

    return load


@pytest.fixture
def export(session, load):
    return lambda *arguments, **options: session.export(*load(*arguments, **options))


def ports(export):
    return {port["name"]: port["shape"] for port in export.workload.ports}


def test_the_weights_are_kept_and_the_module_is_in_evaluation_mode(export):
    made = export("""
        def make():
            layer = nn.Linear(8, 1, bias=False)
            nn.init.constant_(layer.weight, 3)
            return nn.Sequential(layer, nn.Dropout()), (torch.ones(1, 8),)
    """)
    assert (made.manifest.facts.verdict.outcome, made.label.case) == ("pass", "net:make")
    assert next(made.expected())["output"].tolist() == [[24]]


def test_nested_inputs_and_results_become_named_tensors(export):
    made = export("""
        Pair = collections.namedtuple("Pair", "low high")

        @dataclasses.dataclass
        class Output:
            x: object
            pair: object
            loss: object = None

        def forward(self, x, batch, unused=None, scale=1):
            return {"out": Output(x * scale, Pair(batch["a"].sin(), [batch["b"].cos()])), "count": 3}

        make = lambda: (module(forward), (X, {"a": X + 1, "b": X + 2}), {"scale": 2, "unused": X})
    """)
    assert list(ports(made)) == ["x", "batch_a", "batch_b", "out_x", "out_pair_low", "out_pair_high_0"]
    verdict, sample, outputs = made.manifest.facts.verdict, next(made.inputs()), next(made.expected())
    assert verdict.outcome == "pass"
    np.testing.assert_allclose(outputs["out_pair_high_0"], np.cos(sample["x"] + 2), atol=1e-6)
    assert [note.rpartition(": ")[2] for note in verdict.notes[1:]] == ["scale.", "count.", "unused."]


def test_a_range_of_sizes_makes_an_axis_dynamic_and_exposes_a_traced_size(export):
    sizes = {"min_shapes": "x:1x8", "max_shapes": "x:5x8"}
    good = export("make = lambda: (module(lambda self, x: x.relu()), (X,))", **sizes)
    assert (ports(good)["x"], [len(each["x"]) for each in good.inputs()]) == ([-1, 8], [2, 1, 5])
    frozen = export("make = lambda: (module(lambda self, x: x.reshape(int(x.shape[0]), 2, 4)), (X,))", **sizes)
    assert (frozen.manifest.facts.verdict.outcome, frozen.manifest.facts.verdict.stage) == ("fail", "verify")


@pytest.mark.parametrize(
    ("body", "outcome", "words"),
    [
        ("torch.linalg.svdvals(x)", "fail", "aten::linalg_svdvals"),
        ("x + 1 if torch.jit.is_tracing() else x + 2", "fail", "is wrong"),
        ("x * 2 if x[0, 0] > 0 else x - 1", "fail", "is wrong"),
        ("x / x.max().item()", "fail", "is wrong"),
        ("x.sin() if x.shape[0] == 2 else x", "pass", ""),
        ("x + torch.rand_like(x)", "ran", "changes from call to call"),
        ("x.log()", "ran", "NaN in PyTorch itself"),
        ("__import__('not_there') if torch.jit.is_tracing() else x", "error", "in the exporter torch-2.14"),
    ],
)
def test_verdict_of_the_export(export, body, outcome, words):
    made = export(f"make = lambda: (module(lambda self, x: {body}), (X,))")
    assert (made.manifest.facts.verdict.outcome, words in made.manifest.facts.verdict.message) == (outcome, True)
    assert outcome != "ran" or not made.workload.expected


def test_an_export_is_reused_until_anything_behind_it_changes(export):
    """Each edit but the last leaves the outputs as they are, so only the files can tell."""
    Path("layers.py").write_text("act = lambda x: x.relu()")
    Path("late.py").write_text("act = lambda x: x.relu()")
    Path("choice.txt").write_text("abs")
    np.save("weights.npy", np.float32(2))
    first = export("""
        import layers

        def make():
            weight, choice = float(np.load("weights.npy")), open("choice.txt").read()

            def forward(self, x):
                x = __import__("late").act(x) if torch.jit.is_tracing() else x.relu()
                return getattr(layers.act(x), choice)() * weight

            return module(forward), (X,)
    """)
    assert export().folder == first.folder
    Path("layers.py").write_text("act = lambda x: x.clip(0)")
    assert "Clip" in export().workload.operators
    Path("late.py").write_text("act = lambda x: x.maximum(x * 0)")
    assert "Max" in export().workload.operators
    Path("choice.txt").write_text("relu")
    assert "Abs" not in export().workload.operators
    np.save("weights.npy", np.float32(3))
    assert next(export().expected())["output"].max() == 6
    assert not Path("__pycache__").exists()


def test_a_function_that_gives_new_weights_each_time_is_exported_each_time(export):
    made = export("make = lambda: (nn.ReLU(), (X + np.random.default_rng().random(),))")
    assert made.manifest.facts.verdict.outcome == "pass"
    assert not made.manifest.is_final


def test_an_exporter_that_cannot_load_it_does_not_stop_the_others(session, load):
    sources = load("make = lambda: (nn.ReLU(), X)", exporter=["torch-2.14", "torchscript:python:false"])
    assert [session.export(each).manifest.facts.verdict.outcome for each in sources] == ["pass", "error"]


def test_default_opsets_and_one_that_the_exporter_lacks(session, load):
    assert [each.label.opset for each in load("make = lambda: (nn.ReLU(), X)", opset=None)] == [17, 20]
    assert session.export(*load(opset=[23])).manifest.facts.verdict.outcome == "skipped"


@pytest.mark.parametrize(
    ("code", "options", "words"),
    [
        ("", {"argument": "gone.py:make"}, "gone.py does not exist"),
        ("", {"argument": "net.py"}, "as in net.py:make"),
        ("def build(): pass", {}, "no function 'make'. Its functions are: module, build"),
        ("def make(size): pass", {}, "called without arguments"),
        ("def make(:", {}, r"SyntaxError.*net.py:\d+"),
        ("make = lambda: nn.ReLU()", {}, "gave ReLU. It must return"),
        ("make = lambda: exit(3)", {}, "SystemExit"),
        ("import timmm", {}, "No module named 'timmm'.* in the exporter torch-2.14. Name a Python that has it"),
        ("make = lambda: (nn.Linear(3, 3), (X,))", {}, "fails in PyTorch itself at input:2x8"),
        ("make = lambda: (nn.ReLU(), (X,))", {"shapes": ["y:1x8"]}, "no input 'y'. Its example inputs are input:2x8"),
        ("make = lambda: os.abort()", {}, "SIGABRT"),
    ],
)
def test_a_mistake_is_an_input_error(load, code, options, words):
    with pytest.raises(InputError, match=words):
        load(code, **options)
