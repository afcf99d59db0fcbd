"""bisect, reduce and repro: on real TensorRT-RTX for rejections, and on fakes for crashes and wrong numbers."""

import re
import shlex
import shutil
import signal
import subprocess

import numpy as np
import onnx
import pytest

import fake_tensorrt
from support import networks
from support.fakes import add_targets, run_script
from support.project import lacking
from trtmatrix.config.catalog import load_catalog
from trtmatrix.environments.factory import default_options, environment_for
from trtmatrix.environments.venv import find_python
from trtmatrix.sources.trtexec_command import read_trtexec
from trtmatrix.workflows.repro import script


def python_of(name):
    return environment_for(load_catalog().targets[name], default_options()).python


def operators(path):
    onnx.checker.check_model(path)
    return [node.op_type for node in onnx.load(path).graph.node]


def follow_advice(project, done):
    """Run the command that reduce printed, and return the folder that it wrote."""
    done = project.command(*shlex.split(done.text.splitlines()[-1])[1:])
    assert done.code == 0, done.text
    return project.folder / "repro"


def test_bisect_names_the_first_rtx_release_that_builds_swish(project):
    done = project.with_json("bisect", "swish", "--target", "rtx-1.[4-7]")
    (history,) = done.document["histories"]
    assert (done.code, history["last_bad"], history["first_fixed"]) == (0, "rtx-1.4", "rtx-1.5")
    assert (history["first_fixed_outcome"], "numbers were not checked" in history["summary"]) == ("built", True)


def test_bisect_orders_by_version_and_keeps_the_products_apart(project):
    wrong = {"Sigmoid": "wrong"}
    broken = {"*": fake_tensorrt.Fault("exit", "import", amount=1)}
    add_targets(project, ta=("10.10.0", wrong), tb=("10.9.0", broken), tc=("10.2.0", {}))
    oldest = f"python:{fake_tensorrt.make(project.folder.parent / 'oldest', '8.6.1')}"
    networks.simple(project.folder / "m.onnx", "y = Sigmoid(x)")
    done = project.with_json("bisect", "m.onnx", "--target", "t[abc]", "--target", oldest, "--target", "rtx-1.7")
    tensorrt, rtx = done.document["histories"]
    assert (done.code, tensorrt["last_good"], tensorrt["first_bad"]) == (0, "tc", "ta")
    assert tensorrt["changes"][0]["between"] == ["tb"]
    assert (rtx["product"], rtx["changes"]) == ("tensorrt-rtx", [])


@pytest.mark.slow
def test_bisect_blames_the_exporter_that_cannot_export(project):
    exporters = ("--exporter", "torch-2.14", "--exporter", "torch-2.0", "--exporter", "torch-1.13")
    done = project.with_json("bisect", "unflatten", *exporters, "--target", "rtx-1.[67]")
    assert done.code == 0, done.text
    assert done.document["blame"][0]["side"] == "exporter"
    assert done.document["histories"][-1]["first_fixed"] == "torch-2.14"


def test_reduce_finds_one_rejected_node_in_200_and_the_script_shows_it(project):
    networks.haystack(project.folder / "m.onnx", "{y} = Swish({x})", 24)
    done = project.command("reduce", "m.onnx", "--target", "rtx-1.4", "--output", "small.onnx")
    assert (done.code, operators(project.folder / "small.onnx")) == (0, ["Swish"])
    folder = follow_advice(project, done)
    assert run_script(python_of("rtx-1.4"), folder) == (1, "FAILED at parse: the parser refused the model")
    issue = (folder / "ISSUE.md").read_text()
    assert "1.4.0.76" in issue and "docker run" in issue and "--onnx=model.onnx" in issue
    assert "small.onnx" not in issue + (folder / "job.json").read_text()
    assert not re.search(r"(import|from) trtmatrix", "".join(path.read_text() for path in folder.rglob("*.py")))

    assert project.command("repro", "small.onnx", "--target", "rtx-1.4").code == 2  # It would replace the folder.
    done = project.command("reduce", "small.onnx", "--target", "rtx-1.7", "--output", "smaller.onnx")
    assert (done.code, (project.folder / "smaller.onnx").exists()) == (3, False)
    assert run_script(python_of("rtx-1.7"), folder)[0] == 0


def test_reduce_bypasses_the_nodes_between_two_that_fail_together(project):
    add_targets(project, trt=("10.8.0.43", {"Sin": "reject-feeding"}))
    body = "a = Relu(x)  b = Sin(a)  c = Tanh(b)  d = Neg(c)  e = Add(d, x)  f = Sin(e)  y = Abs(f)"
    networks.simple(project.folder / "m.onnx", body)
    done = project.command("reduce", "m.onnx", "--target", "trt", "--output", "small.onnx")
    assert (done.code, operators(project.folder / "small.onnx")) == (0, ["Sin", "Sin"])

    (blocker,) = project.with_json("check", "m.onnx", "--target", "trt").cell()["blockers"]
    assert (blocker["node"], [each["node"] for each in blocker["together_with"]]) == ("f", ["b", "c", "d", "e"])


def test_reduce_cuts_round_a_custom_operator_with_external_weights(project):
    body = "a = Add(x, w) b = Relu(a) c = Custom(b, w) d = Twiddle(c) y = Mul(d, w)"
    networks.simple(project.folder / "in" / "m.onnx", body, external=True, w=np.full((4, 16), 9, np.float32))
    done = project.command("reduce", "in/m.onnx", "--target", "rtx-1.7", "--output", "small.onnx")
    small = onnx.load(project.folder / "small.onnx")
    assert (done.code, [node.op_type for node in small.graph.node]) == (0, ["Custom"])
    assert onnx.numpy_helper.to_array(small.graph.initializer[0]).mean() == 9
    assert np.load(project.folder / "small.inputs.npz")["b"].mean() == pytest.approx(9, abs=0.5)


@pytest.mark.slow
def test_the_command_that_reduce_prints_keeps_the_limits_and_gives_each_setting_once(project):
    add_targets(project, bad=("10.8.0.43", {"Erf": "reject"}))
    networks.simple(project.folder / "m.onnx", "e = Erf(x) y = Relu(e)")
    options = ("--timeout", "77", "--trtexec", "trtexec --workspace=64", "--setting", "workspace_mib=32")
    done = project.command("reduce", "m.onnx", "--target", "bad", "--output", "small.onnx", *options)
    assert "--timeout 77 --setting workspace_mib=64 --target bad" in done.text
    assert "workspace:64" in (follow_advice(project, done) / "ISSUE.md").read_text()


@pytest.mark.slow
def test_reduce_keeps_to_the_same_crash(project):
    faults = {"AveragePool": fake_tensorrt.Fault("segfault", "parse"), "Erf": fake_tensorrt.Fault("abort", "build")}
    pythons = add_targets(project, bad=("8.5.3.1", faults), good=("10.8.0.43", {}))
    needle = "e = Erf({x}) p = AveragePool <kernel_shape = [8, 8]> (e) {y} = Add(e, p)"
    networks.haystack(project.folder / "m.onnx", needle, shape="1,2,8,8")
    done = project.command("reduce", "m.onnx", "--target", "bad", "--output", "small.onnx")
    assert (done.code, operators(project.folder / "small.onnx")) == (0, ["AveragePool"])
    folder = follow_advice(project, done)
    assert run_script(pythons["bad"], folder) == (1, "FAILED at parse: killed by SIGSEGV")
    assert run_script(pythons["good"], folder) == (0, "PASSED: the outputs match the reference")


@pytest.mark.slow
def test_reduce_finds_wrong_numbers_in_a_dynamic_model(project):
    pythons = add_targets(project, bad=("8.5.3.1", {"ReduceMean": "wrong"}), good=("10.8.0.43", {}))
    networks.haystack(project.folder / "m.onnx", networks.CENTRING, 18, shape="n,16")
    done = project.command("reduce", "m.onnx", "--target", "bad", "--output", "small.onnx")
    assert (done.code, operators(project.folder / "small.onnx")) == (0, ["ReduceMean"])
    folder = follow_advice(project, done)
    code, line = run_script(pythons["bad"], folder)
    assert code == 1 and line.startswith("FAILED at compare: output 'mean' is wrong")
    assert run_script(pythons["good"], folder)[0] == 0
    pasted = read_trtexec(re.search(r"^trtexec .*", (folder / "ISSUE.md").read_text(), re.MULTILINE)[0])
    assert (pasted.check_options.max_shapes, pasted.check_options.precision) == ({"out30": (2, 16)}, "fp32")


def test_reduce_keeps_a_subgraph_whole_with_what_it_reads(project):
    add_targets(project, bad=("10.8.0.43", {"If": "segfault"}))
    branches = (
        "then_branch = t () => (float[4,16] p) { p = Neg(a) }, else_branch = e () => (float[4,16] q) { q = Abs(a) }"
    )
    body = f"a = Tanh(x) n = Size(a) c = Cast <to = 9> (n) b = If <{branches}> (c) y = Relu(b)"
    networks.simple(project.folder / "m.onnx", body)
    assert project.command("reduce", "m.onnx", "--target", "bad", "--output", "small.onnx").code == 0
    assert operators(project.folder / "small.onnx") == ["If"]
    assert list(np.load(project.folder / "small.inputs.npz")) == ["a"]


def test_an_interrupted_reduction_keeps_its_best(project):
    add_targets(project, bad=("10.8.0.43", {"Erf": "wrong", "*": fake_tensorrt.Fault("slow", "build", amount=0.3)}))
    networks.haystack(project.folder / "m.onnx", "{y} = Erf({x})", at=2)
    with project.start("reduce", "m.onnx", "--target", "bad", "--output", "small.onnx") as process:
        assert any(re.match(r"It fails with \d\d nodes", line) for line in process.stdout)
        process.send_signal(signal.SIGINT)
        assert "Stopped before" in process.stdout.read()
    kept = operators(project.folder / "small.onnx")
    assert process.returncode == 3 and "Erf" in kept and len(kept) < 100


def test_the_script_compares_unordered_rows_as_trtmatrix_does(project):
    """The faulty engine negates its output, which swaps the two columns and keeps the set of all values."""
    pythons = add_targets(
        project, bad=("10.8.0.43", {"Concat": fake_tensorrt.Fault("wrong", amount=-2)}), good=("10.9.0", {})
    )
    graph = "g (float[8,1] x) => (float[8,2] y) { n = Neg(x)  y = Concat <axis = 1> (x, n) }"
    project.graph_case("pairs", graph=graph, shapes=[(8, 1)], toml='compare.sets = [["y"]]')
    assert project.command("repro", "pairs", "--target", "bad").code == 0
    code, line = run_script(pythons["bad"], project.folder / "repro")
    assert (code, line.startswith("FAILED at compare")) == (1, True), line
    assert run_script(pythons["good"], project.folder / "repro")[0] == 0


def test_the_script_is_valid_in_the_oldest_containers():
    python = shutil.which(find_python("3.6")) or shutil.which("python3.6") or lacking("Python 3.6")
    program = f"import runpy; print(runpy.run_path({script.__file__!r})['FAILED'])"
    assert subprocess.run([python, "-c", program], capture_output=True, text=True).stdout == "1\n"


def test_reduce_never_replaces_the_model(project):
    before = networks.simple(project.folder / "m.onnx").read_bytes()
    assert project.command("reduce", "m.onnx", "--target", "rtx-1.7", "--output", "./m.onnx").code == 2
    assert (project.folder / "m.onnx").read_bytes() == before
