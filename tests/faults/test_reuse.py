"""A change reruns exactly the cells that it touches."""

import pytest

import fake_tensorrt
from fake_tensorrt import Fault, Gpu
from trtmatrix.graph import queries


def rerun(finished):
    assert finished.code == 0, finished.text
    return {cell["case"].removeprefix("op-") for cell in finished.cells if not cell["reused"]}


def test_a_change_to_a_case_reruns_that_case_alone(fake_gpu):
    fake_gpu.cases("Abs", "Neg")
    model = """
        import sys
        from pathlib import Path

        sys.path.append(str(Path(__file__).parents[2] / "library"))
        from choices import OPERATOR, SCALE

        def build():
            return f"g (float[4,16] x) => (float[4,16] y) {{ y = {OPERATOR}(x) }}"

        def inputs(draw):
            return [{"x": draw.floats(4, 16) * SCALE}]
    """
    fake_gpu.project.write("cases/op-Abs/model.py", model)
    fake_gpu.project.write("library/choices.py", "OPERATOR, SCALE = 'Abs', 1")
    assert rerun(fake_gpu.run()) == {"Abs", "Neg"}
    assert rerun(fake_gpu.run()) == set()
    fake_gpu.project.write("library/choices.py", "OPERATOR, SCALE = 'Sin', 1")
    assert rerun(fake_gpu.run()) == {"Abs"}
    fake_gpu.project.write("library/choices.py", "OPERATOR, SCALE = 'Sin', 2")
    assert rerun(fake_gpu.run()) == {"Abs"}
    fake_gpu.cases("Neg", toml="compare = { rtol = 0.01 }")
    assert rerun(fake_gpu.run()) == {"Neg"}
    fake_gpu.cases("Neg", toml="settings = { workspace_mib = 8 }")
    assert rerun(fake_gpu.run()) == {"Neg"}
    fake_gpu.project.write("cases/op-Abs/model.py", model + "\n        # Only a comment.")
    assert rerun(fake_gpu.run()) == set()
    fake_gpu.project.write("cases/op-Abs/model.py", model.replace("{OPERATOR}(x)", "Cos(x)"))
    assert rerun(fake_gpu.run()) == {"Abs"}
    assert [len(fake_gpu.builds(operator)) for operator in ("Abs", "Sin", "Cos", "Neg")] == [1, 2, 1, 3]


def test_a_change_to_a_target_reruns_its_column_alone(fake_gpu):
    other = fake_tensorrt.make(fake_gpu.folder / "other")
    fake_gpu.project.write("containers/other.toml", f'[targets.other]\ninterpreter = "{other}"')
    fake_gpu.cases("Abs")

    def columns():
        return {cell["target"] for cell in fake_gpu.run("--target", "other").cells if not cell["reused"]}

    assert columns() == {"trt", "other"}
    fake_gpu.install(version="10.8.0.44")
    assert columns() == {"trt"}
    fake_gpu.catalogue("settings = { optimization_level = 1 }")
    assert columns() == {"trt"}
    assert columns() == set()


@pytest.mark.parametrize("probe_is_cached", [pytest.param(False, marks=pytest.mark.slow), True])
def test_a_change_to_the_host_reruns_everything_and_an_expectation_nothing(fake_gpu, probe_is_cached):
    if probe_is_cached:  # A virtual environment is probed again only if something has changed.
        fake_gpu.catalogue_wheel()
    fake_gpu.cases("Abs")
    assert rerun(fake_gpu.run()) == {"Abs"}
    fake_gpu.project.variables |= fake_tensorrt.gpu_variables(fake_gpu.folder, [Gpu("Another GPU")])
    assert rerun(fake_gpu.run()) == {"Abs"}
    fake_gpu.project.variables["FAKE_TENSORRT_DRIVER"] = "13010"
    updated = fake_gpu.run()
    assert (rerun(updated), updated.cell()["observed"]["driver"]) == ({"Abs"}, "CUDA 13.1")
    fake_gpu.cases(
        "Abs", toml='[[expect]]\nproduct = "tensorrt"\noutcome = "crash"\nstage = "build"\nevidence = "reported"'
    )
    finished = fake_gpu.run()
    assert (finished.code, finished.cells[0]["reused"], finished.cells[0]["status"]) == (1, True, "unexpected-pass")
    assert len(fake_gpu.builds("Abs")) == 3


def test_equal_graphs_are_built_once(fake_gpu):
    fake_gpu.project.graph_case("op-one", graph="first (float[4,16] x) => (float[4,16] y) { y = Abs(x) }")
    fake_gpu.project.graph_case("op-two", graph="second (float[4,16] x) => (float[4,16] y) { y = Abs(x) }")
    assert rerun(fake_gpu.run()) == {"one", "two"}
    assert len(fake_gpu.builds("Abs")) == 1


def test_a_time_budget_stops_cleanly_and_a_nightly_profile_reuses_only_that_run(fake_gpu):
    fake_gpu.catalogue('[profiles.night]\nexporters = []\ntargets = ["trt"]\nreuse = false')
    fake_gpu.cases("Abs", "Neg")
    fake_gpu.install({"Neg": "hang"})
    arguments = fake_gpu.arguments("--profile", "night")
    stopped = fake_gpu.project.run(*arguments, "--time-budget", "0")
    assert (stopped.code, stopped.cells) == (3, [])
    assert "2 cells to go" in stopped.text
    with fake_gpu.project.start("run", *arguments) as process:
        next(line for line in process.stdout if "op-Abs" in line)
        process.terminate()
        process.communicate()
    assert process.returncode == 3
    fake_gpu.install()
    assert rerun(fake_gpu.project.run(*arguments)) == {"Neg"}
    assert rerun(fake_gpu.project.run(*arguments)) == {"Abs", "Neg"}


def test_a_timeout_is_never_reused(fake_gpu):
    fake_gpu.cases("Abs", toml="timeout = 2")
    fake_gpu.install({"Abs": Fault("hang")})
    assert fake_gpu.run().cells[0]["outcome"] == "timeout"
    fake_gpu.install()
    assert rerun(fake_gpu.run()) == {"Abs"}


def test_a_model_file_outside_the_case_is_read_again_when_it_changes(fake_gpu):
    fake_gpu.cases("file")
    model = fake_gpu.project.folder / "cases/op-file/model.py"
    model.write_text(model.read_text() + '\nfrom pathlib import Path\nbuild = lambda: Path("../../m.onnx")\n')
    for operator in ("Abs", "Neg"):
        graph = queries.from_text(f"g (float[4,16] x) => (float[4,16] y) {{ y = {operator}(x) }}", 13)
        (fake_gpu.project.folder / "m.onnx").write_bytes(graph.SerializeToString())
        assert rerun(fake_gpu.run()) == {"file"}
        assert fake_gpu.builds(operator)


def test_exporting_again_leaves_no_cell_of_the_case_as_it_was(fake_gpu):
    for opset in (13, 17):
        fake_gpu.cases("Abs", toml=f"opset = {opset}")
        assert fake_gpu.project.command("export", "--case", "op-Abs", "--output", "copied").code == 0
    assert [cell["opset"] for cell in fake_gpu.run("--from", "copied").cells] == [17]
