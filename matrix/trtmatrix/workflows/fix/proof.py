"""Compares a rewritten graph with its original on the CPU. This runs in the ONNX worker."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from trtmatrix.enums import Allow
from trtmatrix.export.verify import simulate_case
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Array, Arrays, has_raw_form, is_exact, numpy_type, widened
from trtmatrix.graph.ports import Port, port_differences, without_false_shapes
from trtmatrix.graph.validate import checker_error
from trtmatrix.reference.comparison import has_fixed_tolerance, rules_for, rules_with, tightened
from trtmatrix.reference.whole_model import ModelRunner, RunError
from trtmatrix.sources.check_options import describe_shapes
from trtmatrix.sources.varied_inputs import shapes_of
from trtmatrix.worker.compare import compare_samples
from trtmatrix.workflows.fix.records import Proof
from trtmatrix.workflows.fix.references import OriginalModel, Reference, sample_digest

#: An approximate repair with a larger error is taken for a wrong one. Removing a quantization removes its noise too.
ERROR_LIMITS = {Allow.PRECISION: 0.03, Allow.DEQUANTIZE: 0.5}


class RewrittenModel:
    """A candidate, given the original's inputs and giving the original's outputs as far as its interface allows."""

    def __init__(self, original: OriginalModel, path: Path, kinds: Collection[Allow], lookup_tables: Arrays) -> None:
        self._original, self._path, self._kinds, self._lookup_tables = original, path, kinds, lookup_tables
        graph = queries.load_graph(path)
        self.ports = queries.ports(graph)
        self._types = {each.name: each.type.tensor_type.elem_type for each in (*graph.graph.input, *graph.graph.output)}
        self._runner = ModelRunner(path, by_node=original.runs_by_node)
        self._limit = max((ERROR_LIMITS[each] for each in kinds if each.is_approximate), default=None)
        self._errors: list[float] = []
        self._doubt = ""

    def takes(self, sample: Arrays) -> bool:
        """It does not if its sizes were made static at those of another sample."""
        declared = ((port["shape"], sample[port["name"]].shape) for port in self._inputs(sample))
        return all(
            size in (-1, own) for shape, given in declared for size, own in zip(shape or (), given, strict=False)
        )

    def inputs_from(self, sample: Arrays) -> Arrays:
        return {port["name"]: self._in_own_type(port["name"], sample[port["name"]]) for port in self._inputs(sample)}

    def expected(self, reference: Reference) -> Arrays | None:
        """Return what an engine must give: the original's outputs, wherever those are the candidate's too."""
        outputs = self._original.authored.get(sample_digest(reference.sample), reference.outputs)
        if outputs is None or self._limit is not None or self._lookup_tables:
            try:
                own = self._runner.run(self.inputs_from(reference.sample))
            except RunError:
                return None
            is_whole = outputs is None or self._limit is not None
            outputs = own if is_whole or not outputs else outputs | {name: own[name] for name in self._lookup_tables}
        names = [port["name"] for port in self.ports if not port["is_input"]]
        if not all(has_raw_form(outputs.get(name)) for name in names):
            return None
        return {name: self._in_own_type(name, outputs[name]) for name in names}

    def prove(self, references: Sequence[Reference]) -> Proof:
        if problem := self._invalid(references[0].outputs if references else None):
            return Proof(problem=problem)
        compared = [each for each in references if each.outputs and (each.kind != "scaled" or self._limit is None)]
        for reference in compared:
            if problem := self._difference(reference):
                return Proof(problem=f"{problem}{_describe(reference)}")
        return Proof(
            unproved=self._unproved(references, compared),
            samples=len(compared),
            sizes=len({describe_shapes(shapes_of(each.sample)) for each in compared}),
            scaled=sum(each.kind == "scaled" for each in compared),
            error=max(self._errors, default=None),
        )

    def _inputs(self, sample: Arrays) -> list[Port]:
        return [port for port in self.ports if port["is_input"] and port["name"] in sample]

    def _in_own_type(self, name: str, values: Array) -> Array:
        return values.astype(numpy_type(self._types[name]), copy=False) if self._types.get(name) else values

    def _invalid(self, outputs: Arrays | None) -> str:
        """`outputs` are those of the original for its first sample."""
        original = self._original
        shapes = {name: values.shape for name, values in (outputs or {}).items() if has_raw_form(values)}
        ports = list(without_false_shapes(original.ports, shapes))
        if not self._kinds and (changes := "; ".join(port_differences(ports, self.ports))):
            return f"it changes the interface: {changes}"
        if (problem := checker_error(self._path)) and not checker_error(original.export.model):
            return problem
        if self._runner.load_error and original.runner.is_whole:
            return f"ONNX Runtime does not load it: {self._runner.load_error}"
        return ""

    def _unproved(self, references: Sequence[Reference], compared: Sequence[Reference]) -> str:
        if not compared:
            return "no reference runtime could run the original" if references else "the model's inputs cannot be made"
        if self._original.is_runner_trusted and (skipped := self._original.runner.skipped ^ self._runner.skipped):
            return f"'{min(skipped)}' comes after an operator that no reference runtime has"
        unknown = next((each for each in references if each.outputs is None), None)
        return f"the original cannot run at {describe_shapes(shapes_of(unknown.sample))}" if unknown else self._doubt

    def _difference(self, reference: Reference) -> str:
        try:
            actual = self._runner.run(self.inputs_from(reference.sample))
        except RunError as error:
            return f"it does not run: {error}"
        actual |= {name: table[actual[name]] for name, table in self._lookup_tables.items()}
        assert reference.outputs is not None
        problem = self._compare(actual, reference.outputs, reference)
        if problem and reference.kind == "scaled" and (second := self._original.second_opinion(reference.sample)):
            return self._compare(actual, second, reference) and problem
        return problem

    def _compare(self, actual: Arrays, expected: Arrays, reference: Reference) -> str:
        for name, values in expected.items():
            if not has_raw_form(values) and not np.array_equal(actual.get(name, ()), values):
                return f"output '{name}' differs"
        expected = {name: values for name, values in expected.items() if has_raw_form(values)}
        if Allow.INTERFACE in self._kinds:
            actual = {name: each.astype(expected[name].dtype) for name, each in actual.items() if name in expected}
        original, spec, sample = self._original, self._original.spec, reference.sample
        rules = rules_for("fp32", spec.compare)
        difference = compare_samples([actual], [expected], tightened(rules))
        if self._limit is not None:
            self._errors.append(error := relative_error(actual, expected))
            return f"its error is {error:.0%}: {difference.problem}" if error > self._limit else ""
        fixed = difference.problem and compare_samples([actual], [expected], rules).problem
        # The simulation would take other random numbers for rounding noise, and allow anything.
        if not difference.problem or has_fixed_tolerance(spec.compare) or original.is_random:
            return fixed
        simulation = simulate_case(original.export.model, spec, [sample], [expected], "fp32", "author")
        rules = rules_with(simulation, "fp32" if original.precision == "int8" else original.precision, spec.compare)
        difference = compare_samples([actual], [expected], rules, simulation.allowances)
        if fixed and difference.doubt and reference.kind == "given":
            self._doubt = f"the model is too sensitive: {difference.doubt}"
        return difference.problem


def relative_error(actual: Arrays, expected: Arrays) -> float:
    """Return the largest root mean square error of an output, as a fraction of the output's own root mean square.

    For integers it is the fraction of the values that differ.
    """
    errors = [0.0]
    for name, wanted in expected.items():
        if name not in actual or actual[name].shape != wanted.shape:
            return np.inf
        if is_exact(wanted):
            errors.append(float(np.mean(actual[name] != wanted)) if wanted.size else 0.0)
            continue
        found, wanted = widened(actual[name]), widened(wanted)
        finite = np.isfinite(wanted)
        distance, size = np.linalg.norm((found - np.where(finite, wanted, 0))[finite]), np.linalg.norm(wanted[finite])
        errors.append(float(np.nan_to_num(distance / size, nan=np.inf)) if size else np.inf if distance else 0.0)
    return max(errors)


def _describe(reference: Reference) -> str:
    sizes = f", at {describe_shapes(shapes_of(reference.sample))}"
    return {"given": "", "resized": sizes, "scaled": ", with shifted or scaled inputs"}[reference.kind]
