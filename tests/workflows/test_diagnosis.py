"""The diagnosis of `check`: refusals on real TensorRT-RTX, and wrong numbers on a fake."""

import numpy as np
import pytest
from onnx import TensorProto, helper, load, save

import fake_tensorrt
import trtmatrix
from fake_tensorrt import Fault
from support import networks
from support.fakes import add_targets
from trtmatrix.graph.extract import TensorType
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.workflows.diagnosis import cell
from trtmatrix.workflows.diagnosis.sizes import describe_sizes

ANTIALIAS = 'Resize <antialias = 1, mode = "linear"> ({}, , scales)'
SCALES = np.array([1, 1, 0.5, 0.5], np.float32)


def check(project, *more, target="rtx-1.7"):
    done = project.with_json("check", "m.onnx", "--target", target, *more)
    return done, done.document["cells"][0]


def blamed(result):
    return [(each["node"], each["operator"]) for each in result["blockers"]]


def test_every_refused_node_is_listed_and_grouped_by_cause(project):
    text = f"""g (float[1,2,8,8] x, int64[1,2,4,4] at) => (float[1,2,4,4] y, int64[4,?] first, int64[4,?] second) {{
        small = {ANTIALIAS.format("x")}
        fine = Resize <mode = "linear"> (x, , scales)
        summed = ScatterElements <axis = 3, reduction = "add"> (small, at, fine)
        plain = ScatterElements <axis = 3> (summed, at, fine)
        y = Relu(plain)
        first = NonZero(y)
        second = NonZero(fine)
    }}"""
    networks.write(project.folder / "m.onnx", text, 18, scales=SCALES)
    done, result = check(project, "--markdown", "out.md")
    expected = [("small", "Resize"), ("summed", "ScatterElements"), ("first", "NonZero"), ("second", "NonZero")]
    assert (done.code, blamed(result)) == (1, expected)
    assert "Antialiasing" in result["blockers"][0]["message"] and "reduction" in result["blockers"][1]["message"]
    assert [each["node"] for each in result["diagnosis"]["data_dependent"]] == ["first", "second"]
    assert {"nonzero", "scatter-add"} <= {each["case"] for each in result["known_cases"]}
    for output in (done.text, (project.folder / "out.md").read_text()):
        assert output.count("NonZero plugin creator") == 1 and "2 NonZero nodes ('first', 'second')" in output

    done, result = check(project, "--no-diagnosis")
    assert (done.code, blamed(result)) == (1, expected[:1])


def test_the_python_api_gives_the_blockers(tmp_path):
    path = networks.simple(tmp_path / "m.onnx", "a = Det(x)  y = Bernoulli(x)", shape="4,4")
    for diagnosis, nodes in ((True, ["a", "y"]), (False, ["a"])):
        result = trtmatrix.check(path, targets="rtx-1.7", out=tmp_path / "out", diagnosis=diagnosis)
        assert [(each["target"], each["node"]) for each in result.blockers] == [("rtx-1.7", node) for node in nodes]


def test_a_build_error_is_traced_to_its_node_behind_a_refused_node(project):
    text = """g (float[2,1,8] x) => (float[2,?,8] y, int64[3,?] where) {
        where = NonZero(x)
        start = Tanh(x)
        grown = Loop(count, yes, start) <body = step (int64 i, bool go, float[2,?,8] state)
                                          => (bool on, float[2,?,8] more) {
            on = Identity(go)
            more = Concat <axis = 1> (state, x)
        }>
        y = Relu(grown)
    }"""
    networks.write(project.folder / "m.onnx", text, count=np.int64(3), yes=np.array(True))
    done, result = check(project)
    assert blamed(result) == [("where", "NonZero"), ("grown", "Loop")]
    assert result["blockers"][1]["stage"] == "build" and "changes its shape between iterations" in done.text
    assert "[2,1,8]" in done.text and "[2,2,8]" in done.text


def test_a_refused_node_inside_a_branch_is_named_with_its_holder(project):
    text = """g (float[3,3] x, bool flag) => (float y) {
        y = If(flag) <then_branch = a () => (float d) { d = Det(x) },
                      else_branch = b () => (float s) { s = ReduceSum <keepdims = 0> (x) }>
    }"""
    networks.write(project.folder / "m.onnx", text)
    (blocker,) = check(project)[1]["blockers"]
    assert (blocker["node"], blocker["operator"], blocker["inside"]) == ("d", "Det", "y")


def test_nodes_with_the_same_name_are_told_apart(project):
    text = f"""g (float[1,2,8,8] x) => (float[1,2,2,2] y) {{
        [twin] half = Resize <mode = "linear"> (x, , scales)
        [twin] y = {ANTIALIAS.format("half")}
    }}"""
    networks.write(project.folder / "m.onnx", text, 18, scales=SCALES)
    assert blamed(check(project)[1]) == [("twin", "Resize")]


def test_the_search_goes_on_behind_a_custom_operator(project):
    text = f"""<ir_version: 8, opset_import: ["" : 18, "my" : 1]>
    g (float[batch,2,8,8] x) => (float[batch,2,4,4] y) {{
        a = my.Twiddle(x)  b = Relu(a)  y = {ANTIALIAS.format("b")}
    }}"""
    networks.write(project.folder / "m.onnx", text, scales=SCALES)
    done, result = check(project, "--shapes", "x:1x2x8x8")
    assert sorted(blamed(result)) == [("a", "Twiddle"), ("y", "Resize")]
    assert "no node was found" not in done.text and "incomplete" not in done.text


def test_strings_and_fused_operators_are_explained(project):
    text = """<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (float[1,2,4] x) => (string[1,2] y) {
        normal = com.microsoft.SkipLayerNormalization(x, x, gain)
        best = ArgMax <axis = 2, keepdims = 0> (normal)
        y = Gather(names, best)
    }"""
    path = networks.write(project.folder / "m.onnx", text, gain=np.ones(4, np.float32))
    model = load(path)
    model.graph.initializer.append(helper.make_tensor("names", TensorProto.STRING, [4], [b"a", b"b", b"c", b"d"]))
    save(model, path)
    explained = {each["operator"]: each["explanation"] for each in check(project)[1]["blockers"]}
    assert explained.keys() == {"Gather", "SkipLayerNormalization"}
    assert "type string" in explained["Gather"] and "ONNX Runtime's optimizer" in explained["SkipLayerNormalization"]


def test_a_failure_at_one_size_names_the_sizes(project):
    add_targets(project, trt=("10.8.0.43", {"Sin": Fault("reject-batch", amount=1)}))
    networks.simple(project.folder / "m.onnx", "a = Relu(x)  b = Sin(a)  y = Tanh(b)", shape="batch,4")
    done, result = check(project, target="trt")
    assert "It is correct at batch 1, and fails at batch 2." in done.text
    assert blamed(result) == [("b", "Sin")]


def test_fp16_overflows_and_underflows_are_named_without_a_gpu(project):
    text = """g (float[4,16] x) => (float[4,16] y, float[4,16] z, float[4,16] masked) {
        large = Mul(x, gain)  square = Mul(large, large)  total = ReduceSum(square)  root = Sqrt(total)
        y = Div(large, root)
        small = Mul(x, loss)  tiny = Mul(small, small)  z = Mul(tiny, gain)
        hidden = Add(x, mask)  masked = Softmax(hidden)
    }"""
    mask = np.where(np.arange(16) < 8, 0, -1e9).astype(np.float32)
    networks.write(project.folder / "m.onnx", text, gain=np.float32(1000), loss=np.float32(1e-3), mask=mask)
    done, result = check(project, "--precision", "fp16")
    named = {key: [each["node"]["node"] for each in result["diagnosis"][key]] for key in ("overflows", "underflows")}
    assert named == {"overflows": ["square", "total"], "underflows": ["tiny"]}
    assert "at node 'square' (Mul)" in done.text


@pytest.mark.parametrize(("kind", "others"), [("wrong-node", 0), ("wrong-fused", 1)])
def test_the_first_of_two_wrong_nodes_among_200_is_named(project, kind, others):
    add_targets(project, trt=("10.8.0.43", {"Sin": Fault(kind, amount=0.25)}))
    needle = "early = Sin({x})  kept = Neg(early)  late = Sin(kept)  {y} = Neg(late)"
    networks.haystack(project.folder / "m.onnx", needle)
    done, result = check(project, target="trt")
    wrong = result["diagnosis"]["wrong_node"]
    assert (done.code, len(result["blockers"]), len(wrong["together_with"])) == (1, 1, others)
    assert {each["node"] for each in (wrong["node"], *wrong["together_with"])} <= {"early", "kept"}
    assert "early" in done.text.partition("First wrong node")[2]
    assert len(wrong["growth"]) == 4 and wrong["growth"][-1]["node"]["node"] == "y"
    assert wrong["growth"][0]["error"] == pytest.approx(0.25, rel=0.3)


def test_a_node_with_a_wrong_shape_is_named_before_the_node_that_hides_it(project):
    add_targets(project, trt=("10.8.0.43", {"Sin": ["wrong-fused", "wrong-shape"]}))
    networks.haystack(project.folder / "m.onnx", "planted = Sin({x})  {y} = Sub({x}, planted)", blocks=4, at=2)
    wrong = check(project, target="trt")[1]["diagnosis"]["wrong_node"]
    assert (wrong["node"]["node"], wrong["together_with"]) == ("planted", [])
    assert "has shape [1, 1] in the engine" in wrong["message"]


def test_a_crash_is_traced_and_the_answer_is_cached(project):
    pythons = add_targets(project, trt=("10.8.0.43", {"Sin": "segfault"}))
    networks.simple(project.folder / "m.onnx", "a = Relu(x)  b = Sin(a)  y = Tanh(b)")
    assert blamed(check(project, target="trt")[1]) == [("b", "Sin")]
    subgraphs = [each for each in fake_tensorrt.events(pythons["trt"]) if each["operators"] == ["Sin"]]
    assert blamed(check(project, target="trt")[1]) == [("b", "Sin")]
    assert subgraphs == [each for each in fake_tensorrt.events(pythons["trt"]) if each["operators"] == ["Sin"]] != []


def test_a_diagnosis_that_runs_out_of_time_says_so_and_is_not_cached(project, monkeypatch):
    networks.simple(project.folder / "m.onnx", "a = Det(x)  y = Bernoulli(x)", shape="4,4")
    with monkeypatch.context() as patch:
        patch.setattr(cell, "_SECONDS", 0)
        patch.setattr(cell, "_MULTIPLE", 0)
        done, result = check(project, "--fresh")
    assert (done.code, result["diagnosis"]["is_finished"]) == (1, False) and "diagnosis is incomplete" in done.text
    assert blamed(check(project)[1]) == [("a", "Det"), ("y", "Bernoulli")]


def test_a_constant_that_no_node_reads_blames_no_node(project):
    model = load(path := networks.simple(project.folder / "m.onnx", "a = Relu(x)  y = Tanh(a)"))
    model.graph.initializer.append(helper.make_tensor("labels", TensorProto.STRING, [1], [b"cat"]))
    save(model, path)
    (blocker,) = check(project)[1]["blockers"]
    assert (blocker["node"], "type string" in blocker["explanation"]) == (None, True)


def test_an_error_of_an_input_is_not_given_to_a_later_node(project):
    text = "g (float[2,2,2,2,2,2,2,2,2] x, float[3,3] q) => (float[512] y, float d) { d = Det(q)  y = Reshape(x, all) }"
    networks.write(project.folder / "m.onnx", text, all=np.array([-1]))
    found = {each["operator"]: each for each in check(project)[1]["blockers"]}
    assert "at most 8 axes" in found["Reshape"]["explanation"] and "dimensions" not in found["Det"]["message"]


def test_a_node_that_only_a_shape_reader_keeps_is_still_built(project):
    text = """g (float[8] x) => (float[1,?] y) {
        at = NonZero(x)  odds = Cast <to = 1> (at)  size = Shape(odds)  drawn = Bernoulli(odds)
        y = Reshape(drawn, size)
    }"""
    networks.write(project.folder / "m.onnx", text)
    assert blamed(check(project, target="rtx-1.4")[1]) == [("drawn", "Bernoulli"), ("at", "NonZero")]


def test_every_missing_operator_in_a_branch_is_listed_also_in_junit(project):
    text = """g (float[3,3] x, bool flag) => (float y) {
        y = If(flag) <then_branch = a () => (float d) { r = Bernoulli(x)  d = Det(r) },
                      else_branch = b () => (float s) { s = ReduceSum <keepdims = 0> (x) }>
    }"""
    networks.write(project.folder / "m.onnx", text)
    assert set(blamed(check(project, "--junit", "out.xml")[1])) == {("r", "Bernoulli"), ("d", "Det")}
    assert "node 'd' inside 'y', operator Det" in (project.folder / "out.xml").read_text()


def test_a_guessed_type_blames_no_node(project):
    text = """<ir_version: 8, opset_import: ["" : 18, "my" : 1]>
    g (float[4,4] x) => (float[?,?,?] y) { at = my.Indices(x)  y = Gather(x, at) }"""
    networks.write(project.folder / "m.onnx", text)
    result = check(project)[1]
    assert (blamed(result), result["diagnosis"]["unchecked"][0]["node"]) == ([("at", "Indices")], "y")


def test_nodes_have_the_names_of_the_users_file(project):
    text = f"""g (float[1,2,8,8] x) => (int64[4,?] at, float[1,2,4,4] y) {{
        [node_NonZero_0] at = NonZero(x)  y = {ANTIALIAS.format("x")}
    }}"""
    networks.write(project.folder / "m.onnx", text, 18, scales=SCALES)
    result = check(project, "--precision", "fp16")[1]
    assert sorted(blamed(result)) == [("node_NonZero_0", "NonZero"), ("y", "Resize")]
    assert result["diagnosis"]["data_dependent"][0]["node"] == "node_NonZero_0"


def test_a_size_that_fails_in_other_words_still_fails():
    sizes, inputs = {0: {"x": (1,)}, 1: {"x": (2,)}}, {"x": TensorType(1, ["n"])}
    failure, other = (Attempt(outcome="fail", stage="build", message=text) for text in ("one cause", "another"))
    verdicts = {0: other, 1: Attempt(outcome="built", stage="build")}
    assert describe_sizes(failure, verdicts, sizes, inputs) == "It builds at n 2, and fails at n 1."
