"""A change reruns exactly the cells that it touches."""

import pytest

import standin
from standin import Fault, Gpu
from trtmatrix.exporting import graphs


def rerun(finished):
    assert finished.code == 0, finished.text
    return {cell["case"].removeprefix("op-") for cell in finished.cells if not cell["reused"]}


def test_a_change_to_a_case_reruns_that_case_alone(lab):
    lab.cases("Abs", "Neg")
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
    lab.project.write("cases/op-Abs/model.py", model)
    lab.project.write("library/choices.py", "OPERATOR, SCALE = 'Abs', 1")
    assert rerun(lab.run()) == {"Abs", "Neg"}
    assert rerun(lab.run()) == set()
    lab.project.write("library/choices.py", "OPERATOR, SCALE = 'Sin', 1")
    assert rerun(lab.run()) == {"Abs"}
    lab.project.write("library/choices.py", "OPERATOR, SCALE = 'Sin', 2")
    assert rerun(lab.run()) == {"Abs"}
    lab.cases("Neg", toml="compare = { rtol = 0.01 }")
    assert rerun(lab.run()) == {"Neg"}
    lab.cases("Neg", toml="settings = { workspace_mib = 8 }")
    assert rerun(lab.run()) == {"Neg"}
    lab.project.write("cases/op-Abs/model.py", model + "\n        # Only a remark.")
    assert rerun(lab.run()) == set()
    lab.project.write("cases/op-Abs/model.py", model.replace("{OPERATOR}(x)", "Cos(x)"))
    assert rerun(lab.run()) == {"Abs"}
    assert [len(lab.builds(operator)) for operator in ("Abs", "Sin", "Cos", "Neg")] == [1, 2, 1, 3]


def test_a_change_to_a_target_reruns_its_column_alone(lab):
    other = standin.make(lab.folder / "other")
    lab.project.write("containers/other.toml", f'[targets.other]\ninterpreter = "{other}"')
    lab.cases("Abs")

    def columns():
        return {cell["target"] for cell in lab.run("--target", "other").cells if not cell["reused"]}

    assert columns() == {"trt", "other"}
    lab.install(version="10.8.0.44")
    assert columns() == {"trt"}
    lab.catalogue("settings = { optimization_level = 1 }")
    assert columns() == {"trt"}
    assert columns() == set()


@pytest.mark.parametrize("remembered", [pytest.param(False, marks=pytest.mark.slow), True])
def test_a_change_to_the_host_reruns_everything_and_an_expectation_nothing(lab, remembered):
    if remembered:  # A virtual environment is not asked again what it sees, unless something has changed.
        lab.catalogue_wheel()
    lab.cases("Abs")
    assert rerun(lab.run()) == {"Abs"}
    lab.project.variables |= standin.gpu_variables(lab.folder, [Gpu("Another GPU")])
    assert rerun(lab.run()) == {"Abs"}
    lab.project.variables["STANDIN_DRIVER"] = "13010"
    updated = lab.run()
    assert (rerun(updated), updated.cell()["observed"]["driver"]) == ({"Abs"}, "CUDA 13.1")
    lab.cases("Abs", toml='[[expect]]\nproduct = "tensorrt"\noutcome = "crash"\nstage = "build"\nevidence = "reported"')
    finished = lab.run()
    assert (finished.code, finished.cells[0]["reused"], finished.cells[0]["status"]) == (1, True, "unexpected-pass")
    assert len(lab.builds("Abs")) == 3


def test_equal_graphs_are_built_once(lab):
    lab.project.graph_case("op-one", graph="first (float[4,16] x) => (float[4,16] y) { y = Abs(x) }")
    lab.project.graph_case("op-two", graph="second (float[4,16] x) => (float[4,16] y) { y = Abs(x) }")
    assert rerun(lab.run()) == {"one", "two"}
    assert len(lab.builds("Abs")) == 1


def test_a_time_budget_stops_cleanly_and_a_nightly_profile_reuses_only_that_run(lab):
    lab.catalogue('[profiles.night]\nexporters = []\ntargets = ["trt"]\nreuse = false')
    lab.cases("Abs", "Neg")
    lab.install({"Neg": "hang"})
    arguments = lab.arguments("--profile", "night")
    stopped = lab.project.run(*arguments, "--time-budget", "0")
    assert (stopped.code, stopped.cells) == (3, [])
    assert "2 cells to go" in stopped.text
    with lab.project.start("run", *arguments) as process:
        next(line for line in process.stdout if "op-Abs" in line)
        process.terminate()
        process.communicate()
    assert process.returncode == 3
    lab.install()
    assert rerun(lab.project.run(*arguments)) == {"Neg"}
    assert rerun(lab.project.run(*arguments)) == {"Abs", "Neg"}


def test_a_timeout_is_never_reused(lab):
    lab.cases("Abs", toml="timeout = 2")
    lab.install({"Abs": Fault("hang")})
    assert lab.run().cells[0]["outcome"] == "timeout"
    lab.install()
    assert rerun(lab.run()) == {"Abs"}


def test_a_model_file_outside_the_case_is_read_again_when_it_changes(lab):
    lab.cases("file")
    model = lab.project.folder / "cases/op-file/model.py"
    model.write_text(model.read_text() + '\nfrom pathlib import Path\nbuild = lambda: Path("../../m.onnx")\n')
    for operator in ("Abs", "Neg"):
        graph = graphs.from_text(f"g (float[4,16] x) => (float[4,16] y) {{ y = {operator}(x) }}", 13)
        (lab.project.folder / "m.onnx").write_bytes(graph.SerializeToString())
        assert rerun(lab.run()) == {"file"}
        assert lab.builds(operator)


def test_exporting_again_leaves_no_cell_of_the_case_as_it_was(lab):
    for opset in (13, 17):
        lab.cases("Abs", toml=f"opset = {opset}")
        assert lab.project.command("export", "--case", "op-Abs", "--output", "carried").code == 0
    assert [cell["opset"] for cell in lab.run("--from", "carried").cells] == [17]
