"""Writes every form of every test as an export. It runs as a program of its own, since a runtime can crash.

python -m trtmatrix.exporting.suite.writing FOLDER RUNTIME...
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import onnx

from trtmatrix.catalog.case import Form
from trtmatrix.exporting import graphs
from trtmatrix.exporting.export import MODEL, Manifest, write_manifest
from trtmatrix.exporting.reference import RUNTIMES, Runtime
from trtmatrix.exporting.sealing import seal
from trtmatrix.exporting.suite.nodetests import NodeTest, load_node_tests
from trtmatrix.exporting.suite.realistic import realistic_form
from trtmatrix.exporting.suite.recipes import INDEX, REALISTIC_VARIANT, SuiteRecipe
from trtmatrix.vocabulary import DEFAULT_VARIANT

#: For one stage. These graphs take a second or two, and among thousands each hang must cost little.
TIMEOUT_SECONDS = 60


def write_suite(root: Path, tests: Iterable[NodeTest], runtimes: Sequence[Runtime]) -> None:
    written = []
    for test in tests:
        forms = {DEFAULT_VARIANT: test, REALISTIC_VARIANT: realistic_form(test, runtimes, root / MODEL)}
        for variant, form in forms.items():
            if form is not None:
                _write_export(form, SuiteRecipe(root, test.name, variant))
                written.append((test.name, variant))
    (root / MODEL).unlink(missing_ok=True)
    (root / INDEX).write_text(json.dumps(written), encoding="utf-8")


def _write_export(test: NodeTest, recipe: SuiteRecipe) -> None:
    recipe.folder.mkdir()
    onnx.save(test.model, recipe.folder / MODEL, "protobuf")
    triggers = (test.node.op_type,) if test.node else ()
    # Weakly typed releases refuse a reduced graph unless the matching flag is set, and that is no finding.
    precision = graphs.own_precision(test.model)
    form = Form(kind="onnx", precision=precision, triggers=triggers, compare=test.rules, timeout=TIMEOUT_SECONDS)
    samples = [] if test.inputs is None else [test.inputs]
    expected = None if test.outputs is None or test.is_random else [test.outputs]
    sealed = seal(recipe.folder, form, samples, runtimes=(), expected=expected)
    if {"QuantizeLinear", "DequantizeLinear"} & set(sealed["workload"]["operators"]):
        sealed["workload"]["precision"] = "int8"  # The flag alone: one such node is exact, so the tolerance stays.
    sealed["facts"]["versions"] = {"onnx": onnx.__version__}
    if expected is None:
        reason = "its outputs are random" if samples else "it has strings, sequences or optionals, so it is only built"
        sealed["facts"]["verdict"]["message"] = reason
    write_manifest(recipe.folder, Manifest(**sealed, label=recipe.label))


if __name__ == "__main__":
    write_suite(Path(sys.argv[1]), load_node_tests(), [runtime for runtime in RUNTIMES if runtime in sys.argv[2:]])
