"""Runs the original model on the samples of a proof, and keeps its outputs. This runs in the ONNX worker."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np

from trtmatrix.config.case import CaseSpec
from trtmatrix.files import digest, file_stamp
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Array, Arrays, has_raw_form, is_exact
from trtmatrix.graph.edits import KEEP_FP32, Edit
from trtmatrix.graph.input_hints import describe_inputs
from trtmatrix.graph.rewrites.replay import Replay
from trtmatrix.reference.comparison import compare
from trtmatrix.reference.runtimes import run_reference, runtimes_for_size
from trtmatrix.reference.whole_model import ModelRunner, RunError
from trtmatrix.sources import varied_inputs
from trtmatrix.sources.fixed_sizes import BatchAxes
from trtmatrix.sources.sample_search import Samples, choose_samples
from trtmatrix.workflows.fix.records import Original

#: If one run of the original takes longer than this, it gets one variation of each kind and not all.
_SLOW_SECONDS = 3.0

Kind = Literal["given", "resized", "scaled"]


class Reference(NamedTuple):
    kind: Kind
    sample: Arrays
    #: None if the original cannot run on the sample.
    outputs: Arrays | None


class OriginalModel:
    def __init__(self, original: Original) -> None:
        self.export = export = original.export
        self._options = original.failed_options
        graph = queries.load_graph(export.model)
        self.inputs, self.ports = describe_inputs(graph), queries.ports(graph)
        self.precision = queries.own_precision(graph)
        self.is_random = bool(queries.random_operators(graph))
        #: ONNX Runtime would draw other random numbers for each graph, and would round an FP16 graph in its own way.
        self.runs_by_node = self.is_random or self.precision in ("fp16", "bf16")
        self.runner = ModelRunner(export.model, by_node=self.runs_by_node)
        self._output_axes = {
            each.name: [axis.dim_param for axis in each.type.tensor_type.shape.dim] for each in graph.graph.output
        }
        self._outputs: dict[str, Arrays | None] = {}
        self._seconds = 0.0

    @cached_property
    def spec(self) -> CaseSpec:
        """A sample holds the values that were fed back into it, so a candidate needs no feedback."""
        if self._options is None:
            return self.export.workload.case_spec(feedback={})
        given = self._options.model_dump(include={"precision", "settings", "compare", "timeout"})
        return CaseSpec(kind="onnx", **given)

    @cached_property
    def chosen(self) -> Samples:
        """The samples that the original is known to run on."""
        if self.export.manifest.workload is None:
            return choose_samples(self.export.model)
        return Samples(list(self.export.inputs()), self.export.workload.profile)

    @cached_property
    def authored(self) -> dict[str, Arrays]:
        """The outputs that PyTorch or a case's author gave, by sample. They count for more than a runtime's."""
        workload = self.export.manifest.workload
        if workload is None or workload.authority not in ("author", "torch"):
            return {}
        return dict(zip(map(sample_digest, self.chosen.samples), self.export.expected(), strict=False))

    @cached_property
    def is_runner_trusted(self) -> bool:
        """Whether the runtime gives the authored outputs. If it does not, it cannot judge any other sample."""
        pairs = [
            (self._run(each), self.authored[sample_digest(each)]) for each in self.chosen.samples * bool(self.authored)
        ]
        tolerance = self.export.workload.compared_as if pairs else "fp32"
        return all(
            ours and not compare([ours], [theirs], tolerance, self.spec.compare).problem for ours, theirs in pairs
        )

    def outputs(self, sample: Arrays) -> Arrays | None:
        if not self.is_runner_trusted:
            return self.authored.get(sample_digest(sample))
        return self._run(sample) or (self._by_rows(sample) if self._options else None)

    def second_opinion(self, sample: Arrays) -> Arrays | None:
        """Return the outputs in onnx.reference. ONNX Runtime itself is inexact for some shifted inputs."""
        if self.is_random or not runtimes_for_size(["onnx.reference"], self.export.model):
            return None
        return next(iter(run_reference("onnx.reference", self.export.model, [sample], {}).outputs or ()), None)

    def with_new_values(self, sample: Arrays, seed: int) -> Arrays:
        """Return a sample of the same sizes that the original runs on, or else `sample` itself."""
        for integers in (True, False):
            fresh = varied_inputs.with_new_values(self.inputs, sample, seed, integers=integers)
            if self._is_usable(fresh, like=sample):
                return fresh
        return sample

    def variations(self, first: Arrays, frozen: Arrays) -> Iterator[Reference]:
        """Yield the samples at other sizes and with other values that the original takes."""
        makers: tuple[tuple[Kind, Iterator[Arrays]], ...] = (
            ("resized", varied_inputs.at_other_batches(self.inputs, first)),
            ("resized", varied_inputs.at_other_sizes(self.inputs, first)),
            ("scaled", varied_inputs.shifted_and_scaled(self.inputs, first)),
        )
        for kind, samples in makers:
            for sample in (each | frozen for each in samples):
                if self._is_usable(sample, like=first):
                    yield Reference(kind, sample, self.outputs(sample))
                    if self._seconds > _SLOW_SECONDS:
                        break

    def _is_usable(self, sample: Arrays, like: Arrays) -> bool:
        """Values that make an output NaN or infinite are outside the model's domain, where two forms may differ."""
        outputs, usual = self.outputs(sample), self.outputs(like) or {}
        if outputs is None or not all(map(_is_finite, (sample[name] for name in like if _is_finite(like[name])))):
            return False
        return all(
            _is_finite(values) or not _is_finite(usual.get(name, np.zeros(0))) for name, values in outputs.items()
        )

    def _run(self, sample: Arrays) -> Arrays | None:
        if (key := sample_digest(sample)) not in self._outputs:
            started, self._outputs[key] = time.monotonic(), None
            with suppress(RunError):
                self._outputs[key] = self.runner.run(sample)
            self._seconds = self._seconds or time.monotonic() - started
        return self._outputs[key]

    def _by_rows(self, sample: Arrays) -> Arrays | None:
        """Run a model whose batch size is frozen on as many rows at a time as it takes, and join the outputs."""
        axes, known = BatchAxes(self.inputs), self.chosen.samples
        size = axes.size_in(varied_inputs.shapes_of(sample))
        step = axes.size_in(varied_inputs.shapes_of(known[0])) if known else None
        if not size or not step or size == step:
            return None
        parts = [self._run(axes.rows(sample, range(start, start + step))) for start in range(0, size, step)]
        if not (outputs := [each for each in parts if each]) or len(outputs) < len(parts):
            return None
        joined = {}
        for name, first in outputs[0].items():
            axis = next((at for at, each in enumerate(self._output_axes.get(name, ())) if each in axes.keys), 0)
            if first.ndim <= axis or first.shape[axis] % step:
                return None
            whole = np.concatenate([each[name] for each in outputs], axis)
            joined[name] = whole.take(range(first.shape[axis] // step * size), axis)
        return joined


def load_original(original: Original) -> OriginalModel:
    """A search proves many candidates against one original."""
    return _loaded(original.model_dump_json(), file_stamp(original.export.model))


@lru_cache(maxsize=1)
def _loaded(original: str, stamp: str) -> OriginalModel:
    return OriginalModel(Original.model_validate_json(original))


def replay_on(original: Original, edits: Sequence[Edit]) -> Replay:
    """Apply the rewrites among `edits`. The choice of precision comes after them all."""
    export = original.export
    samples = export.inputs() if export.manifest.workload else iter(load_original(original).chosen.samples)
    return Replay(export.model, next(samples, {}), [each for each in edits if each.rule != KEEP_FP32])


def sample_digest(sample: Arrays) -> str:
    return digest({name: (each.shape, hashlib.sha256(each.tobytes()).hexdigest()) for name, each in sample.items()})


def given_references(original: OriginalModel, samples: Sequence[Arrays], frozen: Arrays, seed: int) -> list[Reference]:
    """Return the samples that targets get. With a `seed`, they have values that no other seed gives."""
    samples = [(original.with_new_values(each, seed) if seed else each) | frozen for each in samples]
    return [Reference("given", each, original.outputs(each)) for each in samples]


def _is_finite(values: Array) -> bool:
    return not has_raw_form(values) or is_exact(values) or bool(np.isfinite(values).all())
