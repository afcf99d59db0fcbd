"""Real TensorRT-RTX, which parses and builds without a GPU."""

import os

import pytest

from trtmatrix.store.store import Store


@pytest.fixture(autouse=True)
def no_gpu(project):
    project.variables["CUDA_VISIBLE_DEVICES"] = ""


def test_known_causes_are_found_and_built_is_not_a_pass(project):
    cases = ("swish/default", "scatter-add/default", "pool-window-317/default")
    finished = project.run(*(f"--case={case}" for case in cases), "--target", "rtx-1.4", "--target", "rtx-1.7")
    assert finished.code == 0, finished.text
    assert finished.cell(case="swish", target="rtx-1.7")["outcome"] == "built"
    rejected = finished.cell(case="swish", target="rtx-1.4")
    assert (rejected["outcome"], rejected["stage"], rejected["exporter"]) == ("fail", "parse", None)
    assert (rejected["observed"]["version"], rejected["attempts"][0]["operator"]) == ("1.4.0.76", "Swish")
    assert finished.cell(case="scatter-add", target="rtx-1.7")["message"] == "Unsupported reduction type"
    assert "volume(windowSize)" in finished.cell(case="pool-window-317", target="rtx-1.7")["message"]
    assert "'built' is not a pass" in finished.text
    assert (project.folder / "reports/site/index.html").exists()
    stored = "".join(result.model_dump_json() for result in Store(project.folder / "reports").results())
    assert os.path.expanduser("~/") not in stored


def test_a_missing_gpu_is_a_skip_only_where_it_is_the_cause(project):
    scales = """g (float[1,1,4,4] x, float[4] scales) => (float[1,1,?,?] y) { y = Resize(x, , scales) }"""
    align = """g (float[1,1,8,8] x) => (float[1,1,2,2] y) <float[1,4] rois = {0, 0, 4, 4}, int64[1] batch = {0}> {
        y = RoiAlign <output_height = 2, output_width = 2> (x, rois, batch) }"""
    project.graph_case("t-align", graph=align, shapes=[(1, 1, 8, 8)], toml="opset = 16")
    project.graph_case("t-scales", graph=scales)
    project.write(
        "cases/t-scales/model.py",
        f"""
        import numpy as np
        build = lambda: {scales!r}
        inputs = lambda draw: {{"x": draw.floats(1, 1, 4, 4), "scales": np.float32([1, 1, 2, 2])}}
        """,
    )
    finished = project.run("--case", "t-*", "--target", "rtx-1.7")
    assert {cell["case"]: cell["outcome"] for cell in finished.cells} == {"t-align": "skipped", "t-scales": "fail"}


def test_fp16_is_an_fp16_graph_where_there_is_no_flag(project):
    project.graph_case("half", "y = Tanh(x)", toml='precision = "fp16"')
    cell = project.run("--case", "half", "--target", "rtx-1.7").cells[0]
    assert (cell["outcome"], cell["attempts"][0]["precision_built"]) == ("built", "fp16")


def test_a_required_stage_out_of_reach_is_exit_code_3(project):
    project.graph_case("relu")
    finished = project.run("--case", "relu", "--target", "rtx-1.7", "--target", "trt-8.5.3", "--require", "compare")
    assert [cell["outcome"] for cell in finished.cells] == ["built", "skipped"]
    assert finished.code == 3
    assert "required stage, compare" in finished.text


def test_two_runs_make_one_environment_and_a_third_starts_nothing(project, tmp_path):
    project.variables["TRTMATRIX_CACHE"] = str(tmp_path / "cache")
    project.graph_case("relu")
    arguments = ("--case", "relu", "--target", "rtx-1.7")
    with project.start("run", *arguments) as first, project.start("run", *arguments) as second:
        text = first.communicate()[0] + second.communicate()[0]
    assert (first.returncode, second.returncode, text.count("installing")) == (0, 0, 1), text
    (python,) = (tmp_path / "cache" / "venvs").glob("*/bin/python")
    python.unlink()
    python.write_text("")  # Any worker would now fail to start.
    again = project.run(*arguments)
    assert (again.code, again.cells[0]["reused"]) == (0, True)


def test_an_install_that_fails_is_an_error_with_its_advice(project, tmp_path):
    project.variables |= {"TRTMATRIX_CACHE": str(tmp_path / "cache"), "UV_PYTHON_DOWNLOADS": "never"}
    project.graph_case("relu")
    project.write("containers/old.toml", '[targets.future]\npython = "3.99"\npip = ["numpy"]')
    finished = project.run("--case", "relu", "--target", "future", "--target", "pip:tensorrt-rtx-cu13==0.0.0.1")
    assert (finished.code, [cell["outcome"] for cell in finished.cells]) == (3, ["error", "error"])
    assert "uv python install '3.99'" in finished.text
    assert "0.0.0.1" in finished.cells[1]["message"]


def test_an_invalid_graph_is_skipped_in_an_opset_sweep_and_an_error_as_written(project):
    project.graph_case("mish", "y = Mish(x)", toml="opset = 18\n[variants.mistaken]\nopset = 13")
    swept = project.run("--case", "mish/default", "--target", "rtx-1.7", "--opset=13", "--opset=18", "--opset=99")
    assert (swept.code, [cell["outcome"] for cell in swept.cells]) == (0, ["skipped", "built", "skipped"])
    mistaken = project.run("--case", "mish/mistaken", "--target", "rtx-1.7")
    assert (mistaken.code, mistaken.cells[0]["outcome"]) == (3, "error")
    assert "not valid ONNX" in mistaken.cells[0]["message"]
