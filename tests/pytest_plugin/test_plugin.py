"""Runs the real pytest on a private folder of cases. The plugin is found through its entry point."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import fake_tensorrt
from support.project import Finished

KNOWN = """
[[expect]]
product = "tensorrt"
stage = "compare"
error = [0.001, 100]
evidence = "measured"
"""


def run_pytest(project, *arguments):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-v", "-p", "no:hypothesispytest", *map(str, arguments)],
        cwd=project.folder,
        env=variables | project.variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    return Finished(done.returncode, done.stdout + done.stderr)


def outcomes(finished):
    lines = [line.split() for line in finished.text.splitlines() if line.startswith("cases/") and "::" in line]
    return {words[0].removeprefix("cases/").replace("/case.toml", ""): words[1] for words in lines}


@pytest.fixture
def python(project, tmp_path):
    python = fake_tensorrt.make(tmp_path / "trt", faults={"Sigmoid": "wrong"})
    project.variables |= fake_tensorrt.gpu_variables(tmp_path)
    project.write(
        "containers/own.toml",
        f"""
        targets.alpha.interpreter = "{python}"
        targets.beta.interpreter = "{python}"
        profiles.local = {{ exporters = [], targets = ["alpha"] }}
        """,
    )
    return python


def test_each_verdict_has_its_outcome(project, python):
    project.graph_case("good")
    project.graph_case("known", "y = Sigmoid(x)", toml=KNOWN)
    project.graph_case("fixed", toml=KNOWN)
    project.graph_case("wrong", "y = Sigmoid(x)")
    project.graph_case("misspelt", toml="opsett = 13")
    project.graph_case("unbuildable", "y = ")
    finished = run_pytest(project, "cases", "-p", "no:cacheprovider")
    assert outcomes(finished) == {
        "good::default[alpha]": "PASSED",
        "known::default[alpha]": "XFAIL",
        "fixed::default[alpha]": "FAILED",
        "wrong::default[alpha]": "FAILED",
        "misspelt::readable": "FAILED",
        "unbuildable::default[alpha]": "ERROR",
    }, finished.text
    assert finished.code == 1
    for words in ("[XPASS(strict)]", "output 'y' is wrong", "Did you mean 'opset'?", "error in the case"):
        assert words in finished.text


@pytest.mark.parametrize("more", [[], ["-n", "2"]], ids=["serial", "xdist"])
def test_only_the_selected_cells_run(project, python, more):
    for name, operator in (("one", "Tanh"), ("two", "Neg"), ("three", "Abs")):
        project.graph_case(name, f"y = {operator}(x)")
    targets = ("--trtmatrix-target", "alpha", "--trtmatrix-target", "beta")
    finished = run_pytest(project, "cases", *targets, "-k", "(one and alpha) or (two and beta)", *more)
    assert (finished.code, "2 passed" in finished.text) == (0, True), finished.text
    built = [name for event in fake_tensorrt.events(python) if event["stage"] == "build" for name in event["operators"]]
    assert [built.count(operator) for operator in ("Tanh", "Neg", "Abs")] == [1, 1, 0]


def test_built_is_not_a_pass(project):
    project.graph_case("own")
    project.variables["CUDA_VISIBLE_DEVICES"] = ""
    options = ("cases/own", "--trtmatrix-target", "rtx-1.7")
    finished = run_pytest(project, *options, "--junitxml", "junit.xml")
    assert (finished.code, outcomes(finished)) == (0, {"own::default[rtx-1.7]": "BUILT"})
    assert "1 built" in finished.text
    assert "numbers unchecked" in ElementTree.parse(project.folder / "junit.xml").find(".//skipped").get("message")
    finished = run_pytest(project, *options, "--trtmatrix-require", "compare")
    assert (finished.code, "No target reaches the required stage" in finished.text) == (1, True)


def test_a_mistaken_option_is_told_once(project):
    project.graph_case("one")
    project.graph_case("two")
    finished = run_pytest(project, "cases", "--trtmatrix-target", "rtx1.7", "-rN")
    assert finished.code != 0
    assert finished.text.count("Did you mean 'rtx-1.7'?") == 1, finished.text


@pytest.mark.parametrize("arguments", [[], ["tests/cases"]])
def test_an_unrelated_run_collects_and_imports_nothing_of_ours(project, arguments):
    project.graph_case("own")
    project.write("tests/cases/foreign/case.toml", "another = 'tool'")
    project.write(
        "tests/cases/foreign/test_theirs.py",
        """
        import sys

        def test_imports():
            ours = {name for name in sys.modules if name.startswith("trtmatrix")}
            assert ours == {"trtmatrix", "trtmatrix.errors", "trtmatrix.pytest_plugin", "trtmatrix.pytest_plugin.hooks"}
        """,
    )
    finished = run_pytest(project, *arguments)
    assert (finished.code, "collected 1 item\n" in finished.text) == (0, True), finished.text
