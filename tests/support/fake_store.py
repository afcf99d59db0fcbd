"""A store of fake results, with every state that the report can show. No release behaves like this."""

import json

from trtmatrix.config.case import CaseFile
from trtmatrix.store.records import FORMAT, ExportInfo, Observed, Result, RunHeader
from trtmatrix.store.store import Store, write_lines
from trtmatrix.verdict.attempt import Attempt, Latency

H100 = "NVIDIA H100 80GB HBM3"
TACTICS_OFF = {"tactic_sources": {"CUBLAS": False, "CUBLAS_LT": False, "CUDNN": False}}
VERSIONS = {
    "trt-8.5.1": "8.5.1.7",
    "trt-8.5.2": "8.5.2.2",
    "trt-8.5.3": "8.5.3.1",
    "trt-8.6.0": "8.6.0",
    "rtx-1.4": "1.4.0.76",
    "rtx-1.5": "1.5.0.114",
    "rtx-1.6": "1.6.1.120",
    "rtx-1.7": "1.7.1.116",
}
TRT = [name for name in VERSIONS if name.startswith("trt")]
RTX = [name for name in VERSIONS if name.startswith("rtx")]
NO_PLUGIN = 'builtin_op_importers.cpp:5427 In function importFallbackPluginImporter: Assertion failed: creator && "Plugin not found"'  # noqa: E501
NO_TACTIC = (
    "[optimizer.cpp::computeCosts::3728] Error Code 10: Could not find any implementation for node /head/Conv_12."
)
REPORT = "https://github.com/example/project/issues/7"
LAST_STAGE = {"pass": "compare", "ran": "run", "built": "build"}


def attempt(outcome="pass", stage=None, message="", **fields):
    stage = stage or LAST_STAGE.get(outcome)
    defaults = {"date": "2026-03-02T03:00:00Z", "seconds": {"parse": 0.02, "build": 0.4}, "fresh_worker": True}
    if outcome == "pass" and stage == "compare":
        defaults |= {"error": 2e-6, "tolerance": 1e-3}
    return Attempt(outcome=outcome, stage=stage, message=message, **defaults | fields)


def timed(median):
    return attempt(latency=Latency(median=median, low=median * 0.99, high=median * 1.01, samples=50))


def wrong(**fields):
    return attempt("fail", "compare", "y differs by 26%", **{"silent": True, "error": 0.26, "tolerance": 1e-3} | fields)


def result(case, target, *attempts, exporter="torch-2.11", export=None, facts=None, **fields):
    is_rtx = target.startswith("rtx")
    product = "tensorrt-rtx" if is_rtx else "tensorrt"
    versions = {"torch": f"{exporter.split('-')[1]}.0", "onnx": "1.24.0"} if exporter else {}
    mode = exporter and ("dynamo" if exporter.endswith("dynamo") else "torchscript")
    verdict = export or attempt("pass", "verify", seconds={"export": 1.2, "verify": 0.1})
    defaults = {
        "opset": 13,
        "gpu": None if is_rtx else H100,
        "observed": Observed(product=product, version=VERSIONS.get(target, target[4:]), driver="580.1"),
        "export": ExportInfo(verdict=verdict, mode=mode, versions=versions, **facts or {}),
    }
    return Result(case=case, target=target, exporter=exporter, attempts=attempts, **defaults | fields)


def suite_result(test, operator, target, verdict, *, types=("float32",), variant="default"):
    facts = {"triggers": (operator,) if operator else (), "types": types}
    return result(f"onnx/{test}", target, verdict, exporter=None, facts=facts, suite="onnx", variant=variant)


def add_run(store, started, results, cases=None, profile=None):
    """Store a run as if it had been made at `started`."""
    header = RunHeader(id=started.replace(":", ""), started=started, trtmatrix="0", profile=profile)
    lines = [{"format": FORMAT, "run": header.model_dump(mode="json")}]
    for name, file in (cases or {}).items():
        lines.append({"case": {"name": name, "file": file.model_dump(mode="json", exclude_unset=True)}})
    lines += [{"cell": each.model_copy(update={"run": header.id}).model_dump(mode="json")} for each in results]
    encoded = (json.dumps(line, separators=(",", ":")).encode() + b"\n" for line in lines)
    write_lines(store.folder / f"{header.id}.jsonl.xz", encoded)
    return store


def _known(product, versions, stage, message, **fields):
    return {
        "product": product,
        "versions": versions,
        "stage": stage,
        "message": message,
        "evidence": "measured",
    } | fields


CASES = {
    name: CaseFile.model_validate(file)
    for name, file in {
        "layer-norm": {
            "title": "LayerNormalization as one node",
            "description": "From opset 17 the exporter writes `LayerNormalization`.",
            "links": [REPORT],
            "triggers": ["LayerNormalization"],
            "variants": {"decomposed": {"workaround": True, "description": "Export at opset 16."}},
            "expect": [
                _known("tensorrt", ">=8.5,<8.6", "parse", "Plugin not found"),
                _known("tensorrt", ">=7,<8", "parse", r"No importer registered for op: \w+", evidence="reported"),
            ],
        },
        "reduce-mean": {
            "title": "ReduceMean with axes as an input",
            "expect": [_known("tensorrt", "", "compare", "differs")],
        },
        "big-pool": {"title": "A large pooling window"},
        "detector": {"title": "A detector's head"},
        "segmenter": {"title": "A segmenter's head"},
        "resnet": {"title": "ResNet-18", "control": True},
    }.items()
}


def _on_h100(case, verdicts, **fields):
    pairs = zip(TRT, verdicts, strict=True)
    return [result(case, target, verdict, settings=TACTICS_OFF, **fields) for target, verdict in pairs if verdict]


def _on_rtx(case, verdicts, exporter="torch-2.14", **fields):
    pairs = zip(RTX, verdicts, strict=True)
    return [result(case, target, verdict, exporter=exporter, **fields) for target, verdict in pairs if verdict]


def _suite():
    refused = attempt("fail", "parse", "Unsupported reduction type")
    for target in ("trt-8.5.3", "trt-8.6.0", "rtx-1.7"):
        good = attempt("built" if target in RTX else "pass")
        found = [
            suite_result("test_add", "Add", target, good),
            suite_result("test_add_int8", "Add", target, attempt("fail", "parse", "No INT8"), types=("int8",)),
            suite_result("test_scatter_add", "ScatterElements", target, refused if target in RTX else wrong()),
            suite_result("test_det", "Det", target, attempt("fail", "parse", "No importer registered for op: Det")),
            suite_result("test_squeeze", "Squeeze", target, attempt("fail", "parse", "Axes must be an initializer")),
            suite_result("test_squeeze", "Squeeze", target, good, variant="realistic"),
            suite_result("test_det_expanded", None, target, good),
        ]
        yield from (each.model_copy(update={"settings": {} if target in RTX else TACTICS_OFF}) for each in found)


def sample_store(root):
    """Two nights. On the second, two cases regress for one cause, one is fixed and one slows down."""
    passed, built = attempt(), attempt("built")
    log = "\n".join([*(f"[I] step {n}" for n in range(200)), f"[E] {NO_PLUGIN}", *["[I] tidying up"] * 100])
    no_plugin = attempt("fail", "parse", NO_PLUGIN, node="/norm/Norm_3", operator="LayerNormalization", log=log)
    crash = attempt("crash", "build", "Killed by SIGSEGV", signal="SIGSEGV")
    no_export = attempt("fail", "export", "Exporting the operator aten::pool is not supported", log="Traceback")
    steady = [
        *_on_h100("layer-norm", [no_plugin, no_plugin, no_plugin, timed(0.2)]),
        *_on_h100("layer-norm", [passed, None, passed, passed], variant="decomposed"),
        *_on_rtx("layer-norm", [built] * 4),
        *_on_h100("reduce-mean", [wrong(), None, wrong(), wrong()], exporter=None),
        *_on_rtx("reduce-mean", [built] * 4, exporter=None),
        *_on_rtx("big-pool", [attempt("fail", "parse", "The window is too large")] * 4),
        *_on_rtx("big-pool", [built] * 4, "torch-2.14-dynamo", facts={"missing_triggers": ("AveragePool",)}),
        result("big-pool", "rtx-1.7", exporter="torch-1.9", export=no_export),
        *_on_rtx("resnet", [attempt("skipped", None, "Needs a GPU"), built, built, built]),
        *_on_rtx("resnet", [None, None, None, attempt("fail", "build", "No kernel")], precision="fp16", opset=17),
    ]
    first = [
        *_on_h100("big-pool", [None, None, crash, crash]),
        *_on_h100("detector", [passed] * 4),
        *_on_h100("segmenter", [passed, passed, passed, attempt(log="All is well")]),
        *_on_h100("resnet", [timed(1.0), timed(1.02), timed(1.0), timed(1.0)]),
    ]
    second = [
        *_on_h100("big-pool", [None, None, crash, passed]),
        *_on_h100("detector", [attempt("error", None, "No space left on device"), passed, passed, None]),
        *_on_h100("detector", [None, None, None, attempt("fail", "build", NO_TACTIC)]),
        *_on_h100(
            "segmenter", [passed] * 3 + [attempt("fail", "build", NO_TACTIC.replace("/head/Conv_12", "/up/Mul"))]
        ),
        *_on_h100("resnet", [timed(1.0), timed(1.02), timed(1.0), timed(1.5)]),
    ]
    store = add_run(Store(root), "2026-03-01T02:00:00Z", [*steady, *first, *_suite()], CASES)
    return add_run(store, "2026-03-02T02:00:00Z", second, CASES)
