"""Makes the FP16 graph of an export, and verifies that the conversion kept its meaning."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from trtmatrix.config.case import CaseSpec
from trtmatrix.export.verify import Verification, simulate_case
from trtmatrix.graph.arrays import Arrays
from trtmatrix.graph.fp16 import Conversion, write_fp16_model
from trtmatrix.reference.comparison import rules_with
from trtmatrix.reference.evaluator import Evaluator, NodeError
from trtmatrix.worker.compare import compare_samples


def prepare_fp16(
    model: Path, converted: Path | None, spec: CaseSpec, samples: Sequence[Arrays], verification: Verification
) -> tuple[Conversion, list[str]]:
    """Write and verify the FP16 graph unless `converted` is None. Also return warnings of an overflow."""
    conversion = write_fp16_model(model, converted) if converted else Conversion()
    if not (expected := verification.expected):
        return conversion, []
    simulation = simulate_case(model, spec, samples, expected, "fp16" if converted else "fp32", verification.authority)
    if converted and not conversion.problem and not simulation.problem:
        # Computed accurately, the converted graph may differ from the original only as much as FP16 rounding does.
        rules = rules_with(simulation, "fp16", spec.compare)
        try:
            outputs = list(map(Evaluator(converted).run_arrays, samples))
            problem = compare_samples(outputs, simulation.references(expected), rules, simulation.allowances).problem
        except NodeError as error:
            problem = f"node '{error.node}' cannot run: {error}"
        if problem:
            cause = f" (it changed {conversion.changes})" if conversion.changes else ""
            problem = f"trtmatrix's own conversion to FP16 alters the result{cause}: {problem}"
            conversion = conversion._replace(problem=problem)
    return conversion, [f"Warning: {sentence}. An engine that does so is wrong." for sentence in simulation.warnings]
