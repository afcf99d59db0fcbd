"""`fix` as a user runs it: refusals on real TensorRT-RTX, and wrong numbers on a fake."""

import shlex

import numpy as np
import onnx
import pytest
from onnx.helper import printable_node

import trtmatrix
from fake_tensorrt import Fault, set_faults
from support import networks
from support.fakes import add_targets
from support.rewriting import run
from trtmatrix.enums import Allow
from trtmatrix.errors import InputError
from trtmatrix.report.addresses import case_href
from trtmatrix.workflows.fix.command import parse_kinds

VERSION = "10.8.0.43"


def fix(project, *more, target="trt"):
    return project.with_json("fix", "m.onnx", "--target", target, "--output", "out/fixed.onnx", *more)


def changes(done):
    return {each["rule"]: each["nodes"] for each in done.document["rewrites"]}


def fixed(project):
    return onnx.load(project.folder / "out/fixed.onnx")


def assert_same_outputs(project, **sample):
    for actual, expected in zip(
        run(fixed(project), sample), run(onnx.load(project.folder / "m.onnx"), sample), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_only_the_refused_nodes_change_and_check_names_the_command(project):
    text = """g (float[batch,2,8,8] x, int64[batch,2,4,4] at) => (float[batch,2,4,4] y) {
        [shrink] small = Resize <antialias = 1, mode = "linear"> (x, , scales)
        [fine] plain = Resize <mode = "linear"> (x, , scales)
        [sum] summed = ScatterElements <axis = 3, reduction = "add"> (small, at, plain)
        [scale] y = Mul(summed, gain)
    }"""
    path = networks.write(project.folder / "m.onnx", text, 18, external=True, gain=np.float32([1, 2, 3, 4]))
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 1, 0.5, 0.5]), "scales"))
    model.metadata_props.add(key="author", value="us")
    path.write_bytes(given := model.SerializeToString())

    command = project.with_json("check", "m.onnx", "--target", "rtx-1.7").cells[0]["fix"]
    done = project.with_json(*shlex.split(command)[1:])
    assert done.code == 3 and "numbers were not checked" in done.text
    assert sorted(name for nodes in changes(done).values() for name in nodes) == ["shrink", "sum"]
    assert (done.document["before"][0]["outcome"], done.cells[0]["outcome"]) == ("fail", "built")
    result = onnx.load(project.folder / "m.fixed.onnx")
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    assert result.metadata_props == model.metadata_props and path.read_bytes() == given
    kept = [printable_node(node) for node in result.graph.node if node.name in ("fine", "scale")]
    assert kept == [printable_node(node) for node in model.graph.node[1::2]]
    random = np.random.default_rng(0)
    sample = {"x": random.standard_normal((5, 2, 8, 8), np.float32), "at": random.integers(0, 4, (5, 2, 4, 4))}
    np.testing.assert_allclose(run(result, sample)[0], run(onnx.load(path), sample)[0], atol=1e-5)


def test_without_a_repair_no_file_is_written_and_the_rest_is_explained(project):
    text = """g (float[2,3,3] x) => (float[2] y, int64[3,?] where) { y = Det(x)  where = NonZero(x) }"""
    networks.write(project.folder / "m.onnx", text)
    done = fix(project, target="rtx-1.7")
    assert (done.code, done.document["rewrites"]) == (1, []) and not (project.folder / "out").exists()
    assert [each["nodes"] for each in done.document["partial_rewrites"]] == [["y"]]
    assert [each["node"] for each in done.document["blockers"]] == ["where"]
    assert "By hand:" in done.text and "known case nonzero" in done.text and not done.document["suggested_allow"]


def test_one_file_works_on_two_releases_with_different_faults(project):
    add_targets(project, trt=(VERSION, {"Softplus": "wrong-node"}), other=("11.0.0.114", {"LogSoftmax": "reject"}))
    body = "a = Softplus(x)  b = Softplus(a)  c = Clip(b, , top)  d = Softplus(c)  y = LogSoftmax(d)"
    networks.simple(project.folder / "m.onnx", body, shape="batch,16", top=np.float32(2))
    done = fix(project, "--target", "other")
    assert (done.code, [each["outcome"] for each in done.cells]) == (0, ["pass", "pass"])
    assert {rule: sorted(nodes) for rule, nodes in changes(done).items()} == {
        "expand-softplus": ["a", "b", "d"],
        "expand-log-softmax": ["y"],
    }
    assert_same_outputs(project, x=np.linspace(-30, 30, 112, dtype=np.float32).reshape(7, 16))


def test_a_rewrite_that_is_equal_on_the_cpu_and_wrong_on_the_target_is_not_written(project):
    add_targets(project, trt=(VERSION, {"Swish": "reject", "Sigmoid": "wrong-node"}))
    networks.simple(project.folder / "m.onnx", "y = Swish(x)", 24)
    done = fix(project)
    assert done.code == 1 and not (project.folder / "out").exists()
    assert {"rule": "expand-swish", "node": "y", "reason": "what it writes fails too on trt"} in done.document["tried"]


def test_a_failure_that_names_no_node_is_repaired_by_the_one_rule_that_helps(project):
    add_targets(project, trt=(VERSION, {"LogSoftmax": Fault("reject", "run", message="Execution failed")}))
    networks.simple(project.folder / "m.onnx", "a = Softplus(x)  y = LogSoftmax(a)")
    done = fix(project)
    assert (done.code, changes(done)) == (0, {"expand-log-softmax": ["y"]})


def test_a_builder_setting_is_named_where_no_rewrite_helps(project):
    add_targets(project, trt=(VERSION, {"Sin": "reject-optimized"}))
    networks.simple(project.folder / "m.onnx", "y = Sin(x)")
    done = fix(project)
    assert (done.code, changes(done), done.document["settings"]) == (0, {}, {"trt": ["optimization_level=0"]})
    assert done.cells[0]["column"] == "trt [optimization_level=0]" and "--builderOptimizationLevel=0" in done.text


@pytest.mark.parametrize("has_worked_before", [False, True])
def test_a_builder_setting_that_breaks_the_release_does_not_end_the_search(project, has_worked_before):
    faults = {"Sin": Fault("reject", "build")}
    [python] = add_targets(project, trt=(VERSION, faults)).values()
    networks.simple(project.folder / "m.onnx", "y = Sin(x)")
    if has_worked_before:
        fix(project)
    set_faults(python, faults | {"*": "reject-level-5"})
    done = fix(project)
    assert done.code == 1 and "No repair was found" in done.text


def test_fresh_inputs_that_are_too_alike_to_check_do_not_undo_a_repair(project):
    add_targets(project, trt=(VERSION, {"Softplus": "reject"}))
    # Only the given values make the outputs differ. Fresh values are a rotation of them.
    weights = np.float32([[1, 2, 3], [1, 1, 1.000001], [1, 1, 1.000001]])
    text = "g (float[1,3] x) => (float[1,3] y) { s = MatMul(x, w)  y = Softplus(s) }"
    networks.write(project.folder / "m.onnx", text, 17, w=weights)
    np.savez(project.folder / "in.npz", x=np.float32([[1.1, 0, 0]]))
    done = fix(project, "--inputs", "in.npz")
    assert (done.code, list(changes(done)), done.cells[0]["outcome"]) == (0, ["expand-softplus"], "pass")


@pytest.mark.parametrize("shapes", [(), ("--shapes", "x:4x2x8")])
def test_a_frozen_batch_is_repaired_and_compared_with_the_original_row_by_row(project, shapes):
    add_targets(project, trt=(VERSION, {}))
    text = """g (float[batch,2,8] x) => (float[batch,4,4] y) <int64[2] flat = {1, 16}, int64[3] square = {1, 4, 4}> {
        a = Reshape(x, flat)  b = Softmax(a)  y = Reshape(b, square)
    }"""
    networks.write(project.folder / "m.onnx", text)
    done = fix(project, *shapes)
    assert done.code == 0 and not done.document["proof"]["unproved"] and done.document["proof"]["sizes"] > 1
    x = np.random.default_rng(0).standard_normal((3, 2, 8), np.float32)
    rows = [run(onnx.load(project.folder / "m.onnx"), {"x": row[None]})[0] for row in x]
    np.testing.assert_allclose(run(fixed(project), {"x": x})[0], np.concatenate(rows), rtol=1e-5)


def test_a_kind_that_is_not_allowed_is_suggested_and_not_used(project):
    text = 'g (float[1,1,4,4] x, float[4] scales) => (float[?,?,?,?] y) { y = Resize <mode = "nearest"> (x, , scales) }'
    networks.write(project.folder / "m.onnx", text)
    np.savez(project.folder / "in.npz", x=np.arange(16, dtype="f").reshape(1, 1, 4, 4), scales=np.float32([1, 1, 2, 2]))
    options = ("--inputs", "in.npz", "--require", "build")
    done = fix(project, *options, target="rtx-1.7")
    assert (done.code, done.document["suggested_allow"]) == (1, ["freeze-input"])
    assert "--allow freeze-input would repair it" in done.text and not (project.folder / "out").exists()

    done = fix(project, *options, "--allow", "freeze-input", target="rtx-1.7")
    assert (done.code, [each["kind"] for each in done.document["rewrites"]]) == (0, ["freeze-input"])
    assert [each.name for each in fixed(project).graph.input] == ["x"]


def test_sizes_that_need_another_value_of_a_frozen_input_leave_the_profile(project):
    text = """g (float[1,1,h,w] x, float[4] scales) => (float[1,1,8,8] y) {
        large = Resize <mode = "nearest"> (x, , scales)  y = Add(large, bias)
    }"""
    networks.write(project.folder / "m.onnx", text, bias=np.ones((8, 8), "f"))
    for side in (4, 2):
        x = np.arange(side * side, dtype="f").reshape(1, 1, side, side)
        np.savez(project.folder / f"{side}.npz", x=x, scales=np.float32([1, 1, 8 / side, 8 / side]))
    done = fix(project, "--inputs", "4.npz", "--inputs", "2.npz", "--allow", "freeze-input", target="rtx-1.7")
    assert (done.cells[0]["outcome"], [*changes(done)]) == ("built", ["freeze-input"])
    assert "cannot run at x:1x1x2x2" in done.text and "1x1x2x2" not in done.cells[0]["trtexec"]


def test_dequantizing_needs_no_exact_rewrite_of_the_quantizer(project):
    text = """g (float[2,4] x) => (float[2,4] y) {
        q, scale, zero = DynamicQuantizeLinear(x)  sums = MatMulInteger(q, w, zero)
        real = Cast <to = 1> (sums)  y = Mul(real, scale)
    }"""
    networks.write(project.folder / "m.onnx", text, w=np.arange(-8, 8, dtype=np.int8).reshape(4, 4))
    done = fix(project, "--allow", "dequantize", target="rtx-1.7")
    assert (done.cells[0]["outcome"], changes(done)) == ("built", {"integer-operators-in-float": ["sums"]})
    assert_same_outputs(project, x=np.linspace(-1, 3, 8, dtype="f").reshape(2, 4))


def test_the_rules_are_listed_only_by_name(project):
    [rule] = project.with_json("list", "rules", "freeze-*").document["rules"]
    assert (rule["name"], rule["kind"]) == ("freeze-input", "freeze-input") and "constant" in rule["description"]
    assert "rules" not in project.with_json("list").document
    assert "Did you mean 'rules'?" in project.command("list", "rule").text


def test_fp16_keeps_the_norm_in_fp32_and_refines_on_the_target(project):
    add_targets(project, trt=("11.0.0.114", {}))
    body = """a = MatMul(x, w)  squares = Mul(a, a)  total = ReduceSum(squares, axes)  norm = Sqrt(total)
        unit = Div(a, norm)  y = MatMul(unit, w)"""
    random = np.random.default_rng(0)
    networks.simple(project.folder / "m.onnx", body, w=random.standard_normal((16, 16), np.float32), axes=np.int64([1]))
    np.savez(project.folder / "in.npz", x=200 * random.standard_normal((4, 16), np.float32))
    done = fix(project, "--precision", "fp16", "--inputs", "in.npz")
    assert (done.code, done.document["fp32_nodes"]) == (0, ["squares", "total", "norm"])
    assert 0 < done.document["error"] < 0.01 and "overflows in FP16 at node 'squares'" in done.text
    result = fixed(project)
    assert {each.name: each.data_type for each in result.graph.initializer}["w"] == onnx.TensorProto.FLOAT16
    assert result.graph.input == onnx.load(project.folder / "m.onnx").graph.input


def test_a_model_that_works_is_written_unchanged_from_python(tmp_path):
    path = networks.simple(tmp_path / "m.onnx")
    result = trtmatrix.fix(path, output=tmp_path / "fixed.onnx", targets="rtx-1.7", require="build")
    assert (result.ok, result.rewrites, result.settings, result.error) == (True, [], {}, None)
    assert result.output.read_bytes() == path.read_bytes()


def test_a_target_that_cannot_be_used_gives_exit_code_3(project):
    add_targets(project, trt=(VERSION, {"Softplus": "reject"}), broken=(VERSION, {"*": Fault("raise", "import")}))
    networks.simple(project.folder / "m.onnx", "y = Softplus(x)")
    done = fix(project, target="broken")
    assert done.code == 3 and "broken cannot be used here" in done.text and not (project.folder / "out").exists()
    done = fix(project, "--target", "broken")
    assert done.code == 3 and done.cell(target="trt")["outcome"] == "pass" and fixed(project)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--output", "m.onnx"], "is an input of this command"),
        (["--output", "link.onnx"], "is an input of this command"),
        (["--output", "."], "it is a folder"),
        (["--output", "m.onnx/fixed.onnx"], "is not a folder"),
        (["--output", "same", "--json", "same"], "named for two outputs"),
        (["--output", "f.onnx", "--json", "m.onnx.data"], "is an input of this command"),
        (["--output", "f.onnx", "--allow", "static-shape"], "Did you mean 'static-shapes'?"),
    ],
)
def test_bad_options_are_refused_before_any_work(project, options, cause):
    text = "g (float[4] x) => (float[4] y) { y = Add(x, w) }"
    given = networks.write(project.folder / "m.onnx", text, external=True, w=np.ones(4, "f")).read_bytes()
    (project.folder / "link.onnx").symlink_to("m.onnx")
    done = project.command("fix", "m.onnx", "--target", "rtx-1.7", *options)
    assert done.code == 2 and cause in done.text and (project.folder / "m.onnx").read_bytes() == given


def test_kinds_are_read_as_people_type_them():
    assert parse_kinds(["Freeze_Input, precision", "precision"]) == [Allow.PRECISION, Allow.FREEZE_INPUT]
    with pytest.raises(InputError, match="no kind 'everything'"):
        parse_kinds(["everything"])


def test_run_stores_repairs_and_the_site_shows_them(fake_gpu):
    fake_gpu.install({"Softplus": "wrong-node", "Sin": "reject"})
    fake_gpu.cases("Softplus", "Sin", "Relu")
    done = fake_gpu.run("--fix")
    assert done.code == 1 and "Repaired on trt: 1 of 2 failing cells (1 with checked numbers" in done.text
    cell = done.cell(case="op-Softplus")
    assert (cell["outcome"], cell["repair"]["verdict"]["outcome"]) == ("fail", "pass")
    assert done.cell(case="op-Sin")["repair"]["verdict"] is None and "repair" not in done.cell(case="op-Relu")

    builds = len(fake_gpu.builds("Softplus"))
    assert fake_gpu.run("--fix").cell(case="op-Softplus")["repair"] == cell["repair"]
    assert len(fake_gpu.builds("Softplus")) == builds
    assert fake_gpu.run("--fresh").cell(case="op-Softplus")["repair"] == cell["repair"]
    page = (fake_gpu.store / "site" / case_href("op-Softplus")).read_text()
    assert "expand-softplus" in page and ">Proved<" in page and "trtmatrix fix op-Softplus --target trt" in page
    assert ">No repair was found<" in (fake_gpu.store / "site" / case_href("op-Sin")).read_text()

    fake_gpu.install({"Softplus": "wrong-node"}, version="10.9.0.34")
    assert "repair" not in fake_gpu.run().cell(case="op-Softplus")
