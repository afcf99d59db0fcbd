"""Writes every variant of every test as an export. It runs as a program of its own, since a runtime can crash.

python -m trtmatrix.sources.onnx_suite.generate FOLDER RUNTIME...
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import onnx

from trtmatrix.enums import DEFAULT_VARIANT
from trtmatrix.export.finalize import finalize_small_graph
from trtmatrix.export.manifest import MODEL, write_manifest
from trtmatrix.graph.files import write_graph
from trtmatrix.reference.runtimes import RUNTIMES, Runtime
from trtmatrix.sources.onnx_suite.constant_inputs import with_constant_inputs
from trtmatrix.sources.onnx_suite.node_tests import NodeTest, load_node_tests
from trtmatrix.sources.onnx_suite.source import INDEX, REALISTIC_VARIANT, SuiteSource


def write_suite(root: Path, tests: Iterable[NodeTest], runtimes: Sequence[Runtime]) -> None:
    written = []
    for test in tests:
        variants = {DEFAULT_VARIANT: test, REALISTIC_VARIANT: with_constant_inputs(test, runtimes, root / MODEL)}
        for variant, each in variants.items():
            if each is not None:
                _write_export(each, SuiteSource(root, test.name, variant))
                written.append((test.name, variant))
    (root / MODEL).unlink(missing_ok=True)
    (root / INDEX).write_text(json.dumps(written), encoding="utf-8")


def _write_export(test: NodeTest, model_source: SuiteSource) -> None:
    model_source.folder.mkdir()
    write_graph(test.model, model_source.folder / MODEL)
    triggers = (test.node.op_type,) if test.node else ()
    samples = [] if test.inputs is None else [test.inputs]
    expected = None if test.outputs is None or test.is_random else [test.outputs]
    keys = {"triggers": triggers, "compare": test.rules}
    finalized = finalize_small_graph(model_source.folder, test.model, samples, expected, **keys)
    finalized = finalized.with_facts(versions={"onnx": onnx.__version__})
    if expected is None:
        reason = "its outputs are random" if samples else "it has strings, sequences or optionals, so it is only built"
        finalized = finalized.with_verdict(message=reason)
    write_manifest(model_source.folder, finalized.manifest(model_source.label))


if __name__ == "__main__":
    write_suite(Path(sys.argv[1]), load_node_tests(), [runtime for runtime in RUNTIMES if runtime in sys.argv[2:]])
