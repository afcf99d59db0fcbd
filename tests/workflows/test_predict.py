"""`predict` with the shipped conditions, and the warning of `check`."""

import pytest

import trtmatrix
from support import networks
from support.fake_sweep import PASS, WRONG, swept
from trtmatrix.knowledge.derive_conditions import derive_conditions
from trtmatrix.workflows import predict

SCATTER = 'g (float[4,8] x, int64[4,8] i) => (float[4,8] y) { y = ScatterElements <reduction = "add"> (x, i, x) }'
POOL = "g (float[1,3,{0},{0}] x) => (float[1,3,1,1] y) {{ y = AveragePool <kernel_shape = [{0}, {0}]> (x) }}"


def predicted(done):
    return {(each["case"], each["target"]): each["prediction"] for each in done.document["predictions"]}


def test_the_predictions_for_a_real_release_come_true(project):
    folder = project.folder
    networks.write(folder / "scatter.onnx", SCATTER)
    networks.write(folder / "large.onnx", POOL.format(330))
    networks.write(folder / "small.onnx", POOL.format(7))
    networks.haystack(folder / "deep.onnx", "{y} = Erf({x})", blocks=4, at=2)
    arguments = "scatter.onnx", "large.onnx", "small.onnx", "deep.onnx", "--target", "rtx-1.7"
    done = project.with_json("predict", *arguments)
    assert done.code == 1
    assert list(predicted(done).values()) == ["fail", "fail", "ok", "ok"]
    assert "AveragePool 'y': refused when the number of elements in the window is 100,000 or more" in done.text
    assert "its numbers have not been measured" in done.text
    assert "trtmatrix fix scatter.onnx --target rtx-1.7" in done.text
    [node] = done.document["predictions"][0]["nodes"]
    assert (node["node"], node["operator"], node["evidence"]["stage"]) == ("y", "ScatterElements", "parse")
    assert sorted(path.name for path in folder.iterdir() if path.suffix != ".onnx") == ["last.json"]

    checked = project.with_json("check", *arguments, "--no-diagnosis")
    outcomes = {cell["case"]: cell["outcome"] for cell in checked.cells}
    assert outcomes == {"scatter": "fail", "large": "fail", "small": "built", "deep": "built"}


def test_a_release_that_nobody_measured_is_unknown_with_what_is_documented_and_reported(project):
    networks.simple(project.folder / "swish.onnx", "y = Swish(x)", 24)
    done = project.with_json("predict", "swish.onnx", "--target", "trt-10.8", "--target", "trt-11.0")
    old, new = done.document["predictions"]
    assert (done.code, old["prediction"], new["prediction"], old["measured"]) == (0, "unknown", "unknown", None)
    assert ([each["since"] for each in old["documented"]], new["documented"]) == (["11.0"], [])
    assert ([each["case"] for each in old["reported"]], new["reported"]) == (["swish"], [])
    assert "Documented: Swish is listed from TensorRT 11.0. https://" in done.text


def test_an_operator_of_another_domain_is_unknown(tmp_path):
    header = '<ir_version: 8, opset_import: ["" : 17, "mine" : 1]>'
    model = networks.write(tmp_path / "m.onnx", header + "g (float[4] x) => (float[4] y) { y = mine.Relu(x) }")
    result = trtmatrix.predict(model, "rtx-1.7")
    [prediction] = result.predictions
    assert (result.ok, prediction["prediction"], prediction["nodes"][0]["operator"]) == (True, "unknown", "mine.Relu")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("none.onnx",), "none.onnx"),
        (("text.onnx",), "text.onnx"),
        (("m.onnx", "--target", "rtx-1.77"), "rtx-1.7"),
        (("m.onnx", "--json", "m.onnx"), "would be replaced"),
    ],
)
def test_bad_input_names_the_cause(project, arguments, cause):
    networks.simple(project.folder / "m.onnx")
    project.write("text.onnx", "version https://git-lfs.github.com/spec/v1\n")
    done = project.command("predict", *arguments)
    assert (done.code, cause in done.text) == (2, True)


def test_check_warns_of_a_node_that_builds_and_is_known_to_be_wrong(project, monkeypatch):
    models = [{"the type": "float", "`upper`": each} for each in ("omitted", "given") * 3]
    results = swept(lambda each: WRONG if each["`upper`"] == "omitted" else PASS, models=models, operator="Trilu")
    results += swept(lambda _: PASS, "rtx-1.7", models, "Trilu", runs=False)
    monkeypatch.setattr(predict, "shipped_conditions", lambda: derive_conditions(results))
    networks.simple(project.folder / "omitted.onnx", "y = Trilu(x)")
    networks.simple(project.folder / "given.onnx", "y = Trilu <upper = 1> (x)")
    done = project.with_json("check", "omitted.onnx", "given.onnx", "--target", "rtx-1.7", "--markdown", "pr.md")
    warning = "Predicted, not measured: rtx-1.6 is known to compute node 'y' wrongly."
    assert {cell["case"]: (cell["outcome"], "warnings" in cell) for cell in done.cells} == {
        "omitted": ("built", True),
        "given": ("built", False),
    }
    assert (done.text.count(warning), (project.folder / "pr.md").read_text().count(warning)) == (1, 1)


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("g (float[n,c,5] x) => (float[n,1,5] y) <float[1,2,1] w = {1, 2}> { y = Conv(x, w) }", "ok"),
        ("g (float[4,4] x) => (float[2,4] y) <int64[1] a = {0}, int64[1] b = {2}> { y = Slice(x, a, b, a) }", "ok"),
        ("g (float[] x) => (float[] y) { y = Softmax(x) }", "unknown"),
        ("g (float[4] x) => (float[4] y) { u = Cast <to = 2> (x) y = Cast <to = 1> (u) }", "unknown"),
        (
            "g (float[4] x) => (float[1,1,1,1,1,1,1,1,4] y) <int64[8] a = {0,1,2,3,4,5,6,7}> { y = Unsqueeze(x, a) }",
            "unknown",
        ),
        (
            "g (float[1,1,4,4] x) => (float[2,1,8,8] y) <float[4] s = {2,1,2,2}>"
            '{ y = Resize <mode="linear"> (x,"",s) }',
            "unknown",
        ),
        (
            "g (float[4,4] x) => (float[2,4] y) <int32[1] a = {0}, int32[1] b = {2}> { y = Slice(x, a, b, a) }",
            "fail",
        ),
    ],
)
def test_what_one_node_cannot_show_is_neither_a_false_alarm_nor_a_false_ok(project, text, verdict):
    networks.write(project.folder / "net.onnx", text)
    assert predicted(project.with_json("predict", "net.onnx", "--target", "rtx-1.7")) == {("net", "rtx-1.7"): verdict}


def test_a_release_without_the_sweep_names_the_measured_cases(project):
    networks.write(project.folder / "scatter.onnx", SCATTER)
    done = project.with_json("predict", "scatter.onnx", "--target", "trt-8.5.3")
    assert "scatter-add" in [each["case"] for each in done.document["predictions"][0]["measured_cases"]]
    assert "A case that fails on" in done.text


@pytest.mark.parametrize(
    ("text", "opset", "verdict"),
    [
        ("g (float[4,8] x) => (float[4,8] y) { y = Softmax(x) }", 13, "ok"),
        ("g (float[4] x) => (float[4] y) { y = Softmax(x) }", 13, "fail"),
        (POOL.format(330), 13, "crash"),
        (SCATTER, 18, "wrong"),
        ("g (int64[2] x) => (int64[2] y) { c = Constant <value_ints = [1, 2]> () y = Add(x, c) }", 13, "wrong"),
        ("g (int64[2] x) => (int64[2] y) { c = Constant <value = int64[2] {1, 2}> () y = Add(x, c) }", 13, "no alarm"),
        ("g (bool[2] x) => (bool[2] y) { c = Constant <value = bool[2] {1, 0}> () y = And(x, c) }", 13, "no alarm"),
        ("g (float[4,8] x) => (float[2,8] y, float[2,8] z) { y, z = Split <num_outputs = 2> (x) }", 18, "no alarm"),
        ("g (float[5,8] x) => (float[3,8] y, float[2,8] z) { y, z = Split <num_outputs = 2> (x) }", 18, "wrong"),
        (
            "g (float[1,6,4] x, float[1,1,6] s) => (int64[n,3] y) <int64[1] k = {3}, float[1] t = {0.5}>"
            "{ y = NonMaxSuppression(x, s, k, t) }",
            13,
            "unknown",
        ),
    ],
)
def test_the_sample_of_tensorrt_8_gives_no_alarm_for_what_exporters_write(tmp_path, text, opset, verdict):
    networks.write(tmp_path / "net.onnx", text, opset)
    [found] = trtmatrix.predict(tmp_path / "net.onnx", targets=["trt-8.6.0"]).predictions
    assert found["prediction"] in (("ok", "unknown") if verdict == "no alarm" else (verdict,))


def test_a_node_that_a_sample_cannot_judge_gets_the_cases_of_its_operator_only(project):
    text = "g (float[4,8] x) => (float[4,8] y) <int64[1] a = {1}> { m = ReduceMean(x, a) y = Add(x, m) }"
    networks.write(project.folder / "mean.onnx", text, 18)
    [found] = project.with_json("predict", "mean.onnx", "--target", "trt-8.6.0").document["predictions"]
    assert found["prediction"] == "unknown"
    assert [each["case"] for each in found["measured_cases"]] == ["reduce-axes-input"]
