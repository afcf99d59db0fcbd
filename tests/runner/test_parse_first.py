"""A user's file is parsed before the slow part of its export, and that part is left out if no target needs it."""

import pytest

import fake_tensorrt
from support import networks
from trtmatrix.config.catalog import load_catalog
from trtmatrix.enums import Outcome, Reason, Stage
from trtmatrix.runner.executor import CellOptions
from trtmatrix.runner.matrix import Plan
from trtmatrix.runner.retry import run_with_retries
from trtmatrix.session import Listener, Session
from trtmatrix.sources import onnx_file
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.store.store import Store
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import failure_signature

#: ONNX Runtime would never finish this.
ENDLESS = """count = Constant <value = int64 {4000000000000}> ()  yes = Constant <value = bool {1}> ()
    late = Loop(count, yes, x)
        <body = b (int64 i, bool c, float[] v) => (bool d, float[] w) { d = Identity(c) w = Neg(v) }>"""
REFUSED = 'y = Resize <coordinate_transformation_mode = "tf_crop_and_resize"> ({}, roi, scales)'
RESIZE = "roi = Constant <value = float[4] {0,0,1,1}> ()  scales = Constant <value = float[2] {1,1}> ()"
BATCH_ONE = "s = Constant <value = int64[2] {1,128}> ()  one = Reshape(x, s)"


class Recorder(Listener):
    def __init__(self):
        self.events = []

    def activity(self, subject, text):
        self.events.append(text)

    def progress(self, text):
        self.events.append(text)

    def position(self, words):
        return next((number for number, text in enumerate(self.events) if words in text), None)


@pytest.fixture(scope="module")
def session():
    with Session(load_catalog(), Recorder(), jobs=1) as opened:
        yield opened


def check(session, *paths, **options):
    session.listener.events.clear()
    sources = onnx_file.file_sources(paths, CheckOptions(**options), session.export_service)
    plan = Plan(sources, session.catalog.select_targets(["rtx-1.7"]))
    return sources, session.run_matrix(plan, Store(paths[0].parent / "out")).results


def test_a_refusal_comes_before_any_runtime_and_is_reused(session, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_file, "REFUSED_MODEL_SECONDS", 1)
    path = networks.simple(tmp_path / "m.onnx", f"{ENDLESS} {RESIZE} {REFUSED.format('late')}", shape="batch,128")
    (source,), (result,) = check(session, path)
    assert (result.outcome, result.stage) == (Outcome.FAIL, Stage.PARSE)
    assert "checked only once a parser accepts" in result.export.verdict.notes[-1]
    assert session.listener.position("m on rtx-1.7: fail at parse") < session.listener.position("preparing inputs")
    assert session.export(source).workload.profile["x"].min == (1, 128)

    assert check(session, path)[1][0].reused
    assert session.listener.position("parsing") is None


def test_a_fault_of_the_model_is_found_without_a_gpu_and_beside_a_refusal(session, tmp_path):
    accepted = networks.simple(tmp_path / "a.onnx", f"{BATCH_ONE} y = Relu(one)", shape="batch,128")
    refused = networks.simple(tmp_path / "b.onnx", f"{BATCH_ONE} {RESIZE} {REFUSED.format('one')}", shape="batch,128")
    sources, results = check(session, accepted, refused)
    assert [result.verdict.reason for result in results] == [Reason.FIXED_SIZE] * 2
    assert [result.target_verdict.stage for result in results] == [Stage.BUILD, Stage.PARSE]
    assert not session.export(sources[0]).workload.expected


def test_a_large_sample_is_not_repeated_to_try_another_batch_size(session, tmp_path):
    check(session, networks.simple(tmp_path / "m.onnx", shape="batch,length"), shapes=[{"x": (1, 5_000_000)}])
    assert session.listener.position("at 2x16") is not None
    assert session.listener.position("at 2x5000000") is None


def test_a_static_model_that_no_target_can_run_needs_no_runtime(session, tmp_path):
    (source,), (result,) = check(session, networks.simple(tmp_path / "m.onnx", shape="4,128"))
    assert (result.outcome, session.listener.position("onnxruntime")) == (Outcome.BUILT, None)
    assert not result.export.verdict.cleared(Stage.VERIFY)
    assert not session.export(source).workload.samples

    whole = source.make(session.export_service)
    assert whole.workload.expected
    assert whole.manifest.facts.source == result.export.source  # Or a regression would look like an edit.


def test_fp16_is_converted_once_and_its_overflow_is_found_without_a_gpu(session, tmp_path):
    body = "big = Constant <value = float {300}> ()  a = Mul(x, big)  b = Mul(a, a)  y = Sqrt(b)"
    (result,) = check(session, networks.simple(tmp_path / "m.onnx", body, shape="4,128"), precision="fp16")[1]
    assert result.outcome is Outcome.BUILT
    assert any("overflows in FP16" in note for note in result.export.verdict.notes)
    assert session.listener.events.count("converting it to FP16") == 1


def test_one_target_that_can_run_the_model_gets_a_reference(fake_gpu):
    old = fake_tensorrt.make(fake_gpu.folder / "old", "8.5.3.1", {"Relu": "reject"})
    networks.simple(fake_gpu.project.folder / "m.onnx")
    done = fake_gpu.project.with_json("check", "m.onnx", "--target", f"python:{old}", "--target", "trt")
    assert [(cell["outcome"], cell["stage"]) for cell in done.cells] == [("fail", "parse"), ("pass", "compare")]
    assert sum("Relu" in event["operators"] for event in fake_tensorrt.events(old)) == 1


def test_a_reference_that_runs_out_of_memory_says_so(tmp_path):
    body = "s = Constant <value = int64[3] {2000000,1,128}> ()  e = Expand(x, s)  y = ReduceMax <axes = [0]> (e)"
    path = networks.write(tmp_path / "m.onnx", f"g (float[1,128] x) => (float[1,1,128] y) {{ {body} }}")
    with Session(load_catalog(), jobs=1, memory=400 << 20) as session:
        (source,) = onnx_file.file_sources([path], CheckOptions(), session.export_service)
        manifest = session.export(source).manifest
    assert "ran out of memory; raise --memory" in manifest.facts.verdict.message
    assert not manifest.is_final


def test_an_accepted_parse_is_not_a_changed_verdict():
    parsed, built = (Attempt(outcome=Outcome.RAN, stage=Stage.PARSE), Attempt(outcome=Outcome.FAIL, stage=Stage.BUILD))
    options = CellOptions(parse_only=True, previous_signature=failure_signature(built))
    assert run_with_retries(lambda fresh, alone: parsed, options, lambda _: False).attempts == (parsed,)
