"""A worker that goes wrong costs its own cell and no other."""

import json

import psutil
import pytest

import fake_tensorrt
from fake_tensorrt import Fault
from faults.processes import assert_no_leftovers
from support.fake_gpu_project import verdicts


def test_each_fault_gets_its_own_verdict_and_the_run_continues(fake_gpu):
    fake_gpu.install(
        {
            "Abs": "wrong",
            "Neg": "unwritten",
            "Sin": Fault("reject", message="No importer for Sin"),
            "Cos": Fault("segfault", "build"),
            "Tanh": Fault("abort", "run"),
            "Sigmoid": Fault("reject", "load"),
            "Erf": "rename",
            "Floor": "nan",
            "Ceil": Fault("hang", "build"),
        }
    )
    fake_gpu.cases("Abs", "Neg", "Sin", "Cos", "Tanh", "Sigmoid", "Erf", "Floor", "Exp")
    fake_gpu.cases("Ceil", toml="timeout = 3")
    finished = fake_gpu.run()
    assert verdicts(finished) == {
        "Abs": ("fail", "compare"),
        "Neg": ("fail", "compare"),
        "Sin": ("fail", "parse"),
        "Cos": ("crash", "build"),
        "Tanh": ("crash", "run"),
        "Sigmoid": ("fail", "load"),
        "Erf": ("fail", "load"),
        "Floor": ("fail", "compare"),
        "Ceil": ("timeout", "build"),
        "Exp": ("pass", "compare"),
    }
    assert finished.code == 1
    assert "never written" in finished.cell(case="op-Neg")["message"]
    assert "No importer for Sin" in finished.cell(case="op-Sin")["message"]
    assert "SIGSEGV" in finished.cell(case="op-Cos")["message"]
    assert "crash at run (SIGABRT)" in finished.text
    # Crashes, hangs and wrong numbers are confirmed in a fresh worker. A plain rejection need not be.
    counts = {name: len(finished.cell(case=f"op-{name}")["attempts"]) for name in ("Abs", "Cos", "Ceil", "Sin", "Exp")}
    assert counts == {"Abs": 2, "Cos": 2, "Ceil": 2, "Sin": 1, "Exp": 1}
    assert finished.cell(case="op-Abs")["attempts"][1]["fresh_worker"]
    assert not any(psutil.pid_exists(event["pid"]) for event in fake_tensorrt.events(fake_gpu.python))
    assert_no_leftovers(fake_gpu)


def test_a_cell_is_not_blamed_for_what_an_earlier_cell_did(fake_gpu):
    fake_gpu.install({"Abs": "poison", "Sin": Fault("gpu-out-of-memory", when="once")})
    fake_gpu.cases("Abs", "Exp", "Sin", "Tanh")
    finished = fake_gpu.run()
    passed = ("pass", "compare")
    assert verdicts(finished) == {"Abs": ("fail", "run"), "Exp": passed, "Sin": passed, "Tanh": passed}
    retried = finished.cell(case="op-Sin")
    assert ([each["outcome"] for each in retried["attempts"]], retried["flaky"]) == (["error", "pass"], False)
    assert_no_leftovers(fake_gpu)


def test_a_worker_that_floods_leaves_children_or_eats_memory_is_contained(fake_gpu):
    fake_gpu.install({"Abs": Fault("flood", amount=50), "Neg": "child", "Sin": Fault("eat-memory", amount=1500)})
    fake_gpu.cases("Abs", "Neg", "Sin")
    finished = fake_gpu.run("--memory", "600M")
    assert verdicts(finished) == {"Abs": ("pass", "compare"), "Neg": ("pass", "compare"), "Sin": ("error", "build")}
    assert finished.code == 3
    assert "Raise --memory" in finished.text
    children = [event["child"] for event in fake_tensorrt.events(fake_gpu.python) if "child" in event]
    assert children
    assert not any(map(psutil.pid_exists, children))
    assert_no_leftovers(fake_gpu)


def test_a_worker_that_leaks_is_replaced_before_it_matters(fake_gpu):
    fake_gpu.install({"Neg": Fault("leak", amount=2100)})
    fake_gpu.cases("Abs", "Neg", "Sin")
    cells = fake_gpu.run().cells
    assert [(cell["outcome"], len(cell["attempts"])) for cell in cells] == [("pass", 1)] * 3
    first, leaky, last = (fake_gpu.builds(operator)[0]["pid"] for operator in ("Abs", "Neg", "Sin"))
    assert first == leaky != last


@pytest.mark.parametrize("suite", [("operators", "Abs-b78eca"), ("onnx", "test_abs")])
@pytest.mark.parametrize(("stage", "outcome"), [("build", "pass"), ("run", "timeout")])
def test_a_small_graph_may_take_longer_to_build_than_to_run(fake_gpu, suite, stage, outcome):
    project = fake_gpu.project
    del project.variables["TRTMATRIX_CACHE"]
    project.command("export", "--suite", suite[0], "--case", suite[1], "--output", "exports")
    [file] = (project.folder / "exports").rglob("export.json")
    manifest = json.loads(file.read_text())
    assert (manifest["workload"]["timeout"], manifest["workload"]["build_timeout"]) == (60, 600)
    manifest["workload"]["timeout"] = 2
    file.write_text(json.dumps(manifest))
    fake_gpu.install({"Abs": Fault("slow", stage, amount=3)})
    assert project.run("--from", "exports", "--target", "trt").cells[0]["outcome"] == outcome
