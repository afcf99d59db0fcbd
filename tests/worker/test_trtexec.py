"""The trtexec front end."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fake_tensorrt
from fake_tensorrt import Fault
from trtmatrix.worker import tensors
from trtmatrix.worker.frontends import program, trtexec
from trtmatrix.worker.job import IOTensor
from worker.frontend_checks import NEG, FrontendChecks, X
from worker.worker_client import Target, graph


def start(folder, version="8.5.3.1", faults=None):
    return Target(fake_tensorrt.make(folder, version, faults, tools=["trtexec"], full_dims=True), "trtexec")


def runs(target):
    return [event["arguments"] for event in fake_tensorrt.events(target.python) if event["stage"] == "trtexec"]


class TestEachGeneration(FrontendChecks):
    """Each call of the fake takes half a second, so most releases wait for the slow tests."""

    @pytest.fixture(
        scope="class",
        params=[
            pytest.param(version, marks=[] if version.startswith("8.5") else pytest.mark.slow)
            for version in (*fake_tensorrt.GENERATIONS, "8.6.1.6")
        ],
    )
    @classmethod
    def target(cls, request, tmp_path_factory):
        with start(tmp_path_factory.mktemp("trt"), request.param) as target:
            yield target


@pytest.mark.parametrize(("version", "is_exact"), [("7.0.0.11", False), ("11.0.0.114", True)])
def test_the_numbers_are_trtexecs_own_and_exact_where_it_can(tmp_path, version, is_exact):
    model = graph('g (float[N] "in:0") => (float[N] "a/b:0") { "a/b:0" = Neg("in:0") }')
    x = np.float32([np.pi, np.inf, np.nan])
    with start(tmp_path, version) as target:
        y = target.run(model, {"in:0": x}).output("a/b:0")
    np.testing.assert_array_equal(y, -x if is_exact else np.float32([-3.14159, -np.inf, np.nan]))
    assert "run" not in [event["stage"] for event in fake_tensorrt.events(target.python)]


def test_what_trtexec_cannot_give_comes_from_its_engine(tmp_path):
    with start(tmp_path, "6.0.1.5") as target:
        cell = target.run(NEG, X)
    np.testing.assert_array_equal(cell.output("y"), -X["x"])
    assert "[W] trtexec cannot give y" in cell.response.log
    assert "--explicitBatch" in runs(target)[0]


@pytest.mark.parametrize("stage", ["parse", "build", "load", "run"])
def test_a_crash_has_its_signal_and_stage(tmp_path, stage):
    with start(tmp_path, faults={"Neg": Fault("segfault", stage)}) as target:
        response = target.run(NEG, X).response
    assert (response.signal, response.stage) == ("SIGSEGV", stage)


def test_before_8_the_builders_first_message_ends_the_parse(tmp_path):
    with start(tmp_path, "7.2.3.4", {"Neg": Fault("exit", amount=3)}) as target:
        response = target.run(NEG, X).response
    assert (response.message, response.stage) == ("the process exited with status 3", "build")


def test_a_missing_or_foreign_trtexec_is_unsupported(tmp_path):
    python = fake_tensorrt.make(tmp_path / "10")
    other = fake_tensorrt.make(tmp_path / "8", "8.5.3.1", tools=["trtexec"]).with_name("trtexec")
    for variables, reason in [
        ({}, "trtexec is not installed"),
        ({"TRTEXEC": str(tmp_path / "nothing")}, "which is not a program"),
        ({"TRTEXEC": str(other)}, "belongs to TensorRT v8503, and the library here is 10.8.0"),
    ]:
        with Target(python, "trtexec", env=variables) as target:
            assert reason in target.identity.frontend_problem


def test_an_error_of_several_lines_becomes_one(capfd):
    transcript = program.OutputLog()
    for line in (
        "[12/25/2026-09:00:00] [V] [TRT] chatter",
        "more chatter",
        "[12/25/2026-09:00:00] [E] [TRT] ModelImporter.cpp:731: ERROR: In function importResize:",
        "[8] Assertion failed: scales.is_weights()",
        "[12/25/2026-09:00:00] [W] careful",
        "Cuda failure: out of memory",
        "&&&& FAILED TensorRT.trtexec",
    ):
        transcript.add(line)
    assert capfd.readouterr().err.splitlines() == [
        "[E] ModelImporter.cpp:731: ERROR: In function importResize: [8] Assertion failed: scales.is_weights()",
        "[W] careful",
        "[E] Cuda failure: out of memory",
        "&&&& FAILED TensorRT.trtexec",
    ]


def exported(name, dimensions, values):
    return f'[\n  {{ "name" : "{name}"\n  , "dimensions" : "{dimensions}"\n  , "values" : [ {values} ]\n  }}\n]\n'


@given(st.text(st.characters(exclude_characters="\n"), min_size=1), st.lists(st.integers(-(2**63), 2**63 - 1)))
def test_printed_integers_come_back_exactly_under_any_name(name, values):
    text = exported(name, f"1x{len(values)}", ", ".join(map(str, values)))
    found = trtexec.read_text_outputs(text, [IOTensor(name, "int64", None, False)])
    assert tensors.to_array(found[name]).tolist() == [values]


@pytest.mark.parametrize(
    ("dtype", "dimensions", "values"), [("float", "-1x3", ""), ("float", "3", "1, 2"), ("uint8", "1", "7")]
)
def test_an_output_that_was_not_printed_faithfully_is_left_out(dtype, dimensions, values):
    assert trtexec.read_text_outputs(exported("y", dimensions, values), [IOTensor("y", dtype, None, False)]) == {}


def test_raw_files_that_are_short_or_shared_are_left_out(tmp_path):
    for name, size in {"a_b.output.2.fp32.raw": 8, "short.output.2.fp32.raw": 4, "k.output..fp32.raw": 4}.items():
        (tmp_path / name).write_bytes(bytes(size))
    ports = [IOTensor(name, "float", None, False) for name in ("a/b", "a:b", "short", "k")]
    assert trtexec.read_raw_outputs(str(tmp_path), ports) == {"k": ("float", (), bytes(4))}
