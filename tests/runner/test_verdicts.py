"""Each way in which a target can misbehave gets its own verdict, through real processes."""

import itertools

import pytest

import fake_tensorrt
from fake_tensorrt import Fault, Gpu
from support.fake_gpu_project import verdicts


def test_an_output_wrong_only_in_its_small_channels_fails(fake_gpu):
    graph = "g (float[2,64] x) => (float[2,64] y) <float[2,1] scale = {640, 0.5}> { y = Mul(x, scale) }"
    fake_gpu.project.graph_case("op-Mul", graph=graph, shapes=[(2, 64)], toml='precision = "fp16"')
    assert verdicts(fake_gpu.run()) == {"Mul": ("pass", "compare")}
    fake_gpu.install({"Mul": "wrong-small"})
    assert verdicts(fake_gpu.run("--fresh")) == {"Mul": ("fail", "compare")}


def test_a_known_failure_passes_the_run_and_its_fix_is_reported(fake_gpu):
    expectation = '[[expect]]\nproduct = "tensorrt"\nstage = "parse"\nmessage = "no Sin"\nevidence = "measured"'
    fake_gpu.cases("Sin", toml=expectation)
    fake_gpu.install({"Sin": Fault("reject", message="no Sin here")})
    assert fake_gpu.run().code == 0
    fake_gpu.install(version="10.9.0.34")
    fixed = fake_gpu.run()
    assert (fixed.code, fixed.cells[0]["status"]) == (1, "unexpected-pass")


@pytest.mark.parametrize("fault", [Fault("segfault", "import"), Fault("reject", "build"), Fault("wrong")])
def test_a_broken_environment_is_an_error_reported_once_and_blames_no_model(fake_gpu, fault):
    fake_gpu.cases("Abs", "Neg")
    fake_gpu.install({"*": fault})
    finished = fake_gpu.run()
    assert [cell["outcome"] for cell in finished.cells] == ["error", "error"]
    assert finished.code == 3
    assert finished.text.count("trtmatrix doctor") == 1
    assert fake_gpu.builds("Abs") == []
    fake_gpu.install()
    assert [(cell["outcome"], cell["reused"]) for cell in fake_gpu.run().cells] == [("pass", False)] * 2


def test_a_python_without_tensorrt_says_what_is_missing(project):
    project.graph_case("relu")
    finished = project.run("--case", "relu", "--target", "python:python3")
    assert (finished.code, finished.cells[0]["outcome"]) == (3, "error")
    assert "No module named" in finished.cells[0]["message"]


def test_a_gpu_outside_a_releases_range_is_skipped_before_anything_is_installed(fake_gpu):
    fake_gpu.cases("Abs")
    fake_gpu.project.variables |= fake_tensorrt.gpu_variables(fake_gpu.folder, [Gpu("Future GPU", "12.0")])
    finished = fake_gpu.project.run("--case", "op-*", "--target", "trt-8.5.3")
    assert (finished.code, finished.cells[0]["outcome"]) == (3, "skipped")
    assert "compute capability 12.0" in finished.cells[0]["message"]
    assert not (fake_gpu.folder / "cache" / "venvs").exists()


def test_attempts_that_disagree_are_flaky_and_all_kept(fake_gpu):
    fake_gpu.install({"Abs": Fault("wrong", when="once")})
    fake_gpu.cases("Abs")
    cell = fake_gpu.run().cells[0]
    assert (cell["outcome"], cell["flaky"]) == ("fail", True)
    assert [each["outcome"] for each in cell["attempts"]] == ["fail", "pass", "pass"]


def test_an_engine_with_no_reference_ran_and_did_not_pass(fake_gpu):
    plugin = fake_tensorrt.make_plugin(fake_gpu.folder, "Custom")
    header = '<ir_version: 8, opset_import: ["" : 13, "mine" : 1]>'
    graph = header + " g (float[4,16] x) => (float[4,16] y) { y = mine.Custom(x) }"
    fake_gpu.project.graph_case("op-Custom", graph=graph)
    assert verdicts(fake_gpu.run("--plugins", plugin)) == {"Custom": ("ran", "run")}


def test_every_gpu_is_used_and_each_kind_has_its_own_cells(fake_gpu):
    fake_gpu.project.variables |= fake_tensorrt.gpu_variables(
        fake_gpu.folder, [Gpu("Small"), Gpu("Small"), Gpu("Large", "8.9")]
    )
    fake_gpu.install({"*": Fault("slow", amount=0.5)})
    fake_gpu.cases("Abs", "Neg", "Sin", "Cos")
    finished = fake_gpu.run("--jobs", "3")
    assert sorted(cell["gpu"] for cell in finished.cells) == ["Large"] * 4 + ["Small"] * 4
    assert len({event["gpu"] for event in fake_tensorrt.events(fake_gpu.python) if event["stage"] == "run"}) == 3


def operators_in_order(fake_gpu):
    """The operators of the cases, as the fake met them. The smoke test's models are left out."""
    met = [event["operators"] for event in fake_tensorrt.events(fake_gpu.python)]
    return [operators for operators in met if operators in (["Abs"], ["Neg"], ["Sin"])]


def test_latency_is_measured_with_the_gpu_to_itself(fake_gpu):
    fake_gpu.cases("Abs", "Neg")
    finished = fake_gpu.run("--latency", "--jobs", "2")
    assert all(cell["attempts"][0]["latency"]["samples"] >= 20 for cell in finished.cells)
    order = operators_in_order(fake_gpu)
    assert order in (sorted(order), sorted(order, reverse=True))


def test_settings_make_a_column_of_their_own_and_reach_the_builder(fake_gpu):
    fake_gpu.cases("Abs", toml="settings = { workspace_mib = 64 }")
    finished = fake_gpu.run("--setting", "optimization_level=0")
    cell = finished.cells[0]
    assert (cell["settings"], cell["case_settings"]) == ({"optimization_level": 0}, {"workspace_mib": 64})
    assert "trt [optimization_level=0]" in finished.text
    assert not fake_gpu.run().cells[0]["reused"]


def test_a_release_that_builds_here_and_cannot_run_on_this_gpu_gives_built(fake_gpu):
    refusal = "The engine cannot run on this GPU, which has compute capability 9.0"
    fake_gpu.install({"*": Fault("reject", "load", message=refusal)})
    fake_gpu.cases("Abs")
    finished = fake_gpu.run()
    assert (finished.code, verdicts(finished)) == (0, {"Abs": ("built", "build")})
    assert refusal in finished.cells[0]["message"]
    assert fake_gpu.run("--require", "compare").code == 3


def test_host_error_that_the_build_survived_excuses_no_later_failure(fake_gpu):
    survived = Fault("log", message="Skipping tactic 0x0 due to exception cuBLASLt error 1 querying major version.")
    fake_gpu.install(
        {
            "Abs": [survived, "wrong"],
            "Neg": [survived, Fault("segfault", "run")],
            "Sin": [survived, Fault("reject", "build")],
        }
    )
    fake_gpu.cases("Abs", "Neg", "Sin")
    assert verdicts(fake_gpu.run()) == {
        "Abs": ("fail", "compare"),
        "Neg": ("crash", "run"),
        "Sin": ("skipped", "build"),
    }
    fake_gpu.install()
    assert verdicts(fake_gpu.run("--case", "op-Sin"))["Sin"] == ("pass", "compare")


def test_where_timings_choose_the_precision_a_cell_has_the_gpu_to_itself(fake_gpu):
    fake_gpu.install({"*": Fault("slow", "build", amount=0.5)})
    fake_gpu.cases("Abs", "Neg", "Sin", toml='precision = "fp16"')
    assert fake_gpu.run("--jobs", "3").code == 0
    order = operators_in_order(fake_gpu)
    assert len(list(itertools.groupby(order))) == 3
