"""Exports a subgraph, with the values that flowed into it in the whole graph as its inputs."""

from __future__ import annotations

import shutil
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from onnx import TensorProto, helper

from trtmatrix.config.case import CompareOptions
from trtmatrix.environments.connection import WorkerReply
from trtmatrix.errors import HostError
from trtmatrix.export.manifest import TENSORS, Export, Slots, write_manifest
from trtmatrix.export.service import TASK_SECONDS, ExportService
from trtmatrix.graph.arrays import Array, Arrays, read_arrays, write_arrays
from trtmatrix.graph.extract import GraphIndex, IndexedNode, Nodes, TensorType
from trtmatrix.graph.input_hints import Input
from trtmatrix.sources import tasks
from trtmatrix.sources.random_inputs import random_values
from trtmatrix.worker.draw import Draw

#: Beyond this, intermediate values are dropped, and computed again if they are needed.
_MAX_CACHED_BYTES = 1 << 30
_FEEDS = "feeds.bin"


class SubgraphExporter:
    """Only workers parse the model and run shape inference. Raises HostError if they cannot."""

    def __init__(self, export: Export, export_service: ExportService, scratch: Path) -> None:
        self._export, self._export_service, self._scratch = export, export_service, scratch
        self._samples = list(export.inputs())
        #: For each tensor, its value in each sample. None if no runtime could compute it.
        self._values: dict[str, list[Array] | None] = {}
        #: The tensors whose type and shape `assume_values` had to guess.
        self.guessed: set[str] = set()
        reply = self._call(tasks.index_file, path=str(export.model), infer_shapes=True)
        if reply.ending != "reply":
            reply = self._call(tasks.index_file, path=str(export.model), infer_shapes=False)
        self.graph_index = GraphIndex(**_value_of(reply))

    def cut(
        self,
        nodes: Nodes,
        folder: Path,
        *,
        with_reference: bool,
        frozen: Container[str] = (),
        bypassed: Mapping[str, str] | None = None,
    ) -> Export | None:
        """Export these nodes into a new folder. Return None if they need a tensor of which nothing is known.

        The `frozen` tensors become constants, like those that do not depend on the inputs' values. The readers of
        each `bypassed` tensor read another tensor in its place.
        """
        index, workload = self.graph_index.bypassed(bypassed) if bypassed else self.graph_index, self._export.workload
        input_names, output_names = index.inputs_of(nodes), index.outputs_of(nodes)
        if not index.non_numeric.isdisjoint(set(input_names) - set(index.inputs)):
            return None
        self.compute([*input_names, *output_names])
        fed: dict[str, list[Array]] = {}
        constants: Arrays = {}
        for name in input_names:
            values = self._values[name]
            may_be_constant = name in frozen or name not in index.input_dependent
            if values and may_be_constant and all(np.array_equal(values[0], each) for each in values):
                constants[name] = values[0]  # Parsers require many such inputs to be constants.
            elif values is not None or (values := self._random_values(name)) is not None:
                fed[name] = values
            else:
                return None
        inputs = {name: index.inputs.get(name) or self._type_of(name, values) for name, values in fed.items()}
        outputs = {
            name: self._type_of(name, self._values[name], next(iter(inputs.values()), None)) for name in output_names
        }
        folder.mkdir()
        with (folder / TENSORS).open("wb") as stream:
            slots = self._write_samples(stream, fed)
            constant_slots = write_arrays(stream, constants)
        self._write(folder, [index.nodes[each] for each in nodes], inputs, outputs, constant_slots, bypassed)
        spec = workload.case_spec(
            profile={name: workload.profile[name] for name in fed if name in workload.profile},
            compare=_rules_for(output_names, workload.compare),
            feedback={},
        )
        request: dict[str, Any] = {
            "slots": slots,
            "compared_as": workload.compared_as,
            "with_reference": with_reference,
        }
        manifest = self._export_service.finalize(
            self._export.label, folder, tasks.finalize_subgraph, spec=spec.model_dump(), **request
        )
        if manifest.workload is None:
            return None
        write_manifest(folder, manifest)
        return Export(folder, manifest)

    def _write_samples(self, stream: BinaryIO, fed: Mapping[str, Sequence[Array]]) -> list[Slots]:
        samples = ({name: values[number] for name, values in fed.items()} for number in range(len(self._samples)))
        return [write_arrays(stream, sample) for sample in samples]

    def _call(self, function: Callable[..., object], **arguments: Any) -> WorkerReply:
        with self._export_service.onnx_worker() as worker:
            return worker.call(function, TASK_SECONDS, **arguments)

    def _write(
        self,
        folder: Path,
        nodes: Sequence[IndexedNode],
        inputs: Mapping[str, TensorType],
        outputs: Mapping[str, TensorType],
        constants: Slots,
        bypassed: Mapping[str, str] | None = None,
    ) -> None:
        parts = {"nodes": nodes, "inputs": inputs, "outputs": outputs, "replacements": bypassed or {}}
        path = str(self._export.model)
        _value_of(self._call(tasks.write_subgraph, folder=str(folder), path=path, constants=constants, **parts))

    def assume_values(self, names: Sequence[str]) -> None:
        """Give each of these tensors that cannot be computed the type and shape of the data that it is made from."""
        index = self.graph_index
        self.compute(names)
        for name in names:
            if self._values[name] is not None or name in index.non_numeric or self._random_values(name) is not None:
                continue
            source = name
            while not self._values[source] and (node := index.producer(source)):
                reads = [each for each in node.reads if each in index.input_dependent]
                if not reads:
                    break
                self.compute([source := reads[0]])
            like = (self._values[source] or [np.ones(1, np.float32)])[0]
            element_type, axes = index.types.get(name) or TensorType(helper.np_dtype_to_tensor_dtype(like.dtype))
            sizes = zip(axes or (), chain(like.shape, repeat(1)), strict=False)
            shape = [size if isinstance(size, int) and size > 0 else other for size, other in sizes]
            index.types[name] = TensorType(element_type, like.shape if axes is None else shape)
            self.guessed.add(name)

    def group_by_type(self, names: Sequence[str]) -> list[list[str]]:
        """Group the tensors that have the same type, and the same shape in each sample. Unknown ones are left out."""
        self.compute(names)
        groups: defaultdict[object, list[str]] = defaultdict(list)
        for name in names:
            if values := self._values[name]:
                groups[tuple((each.dtype, each.shape) for each in values)].append(name)
        return list(groups.values())

    def forget_values(self) -> None:
        """Values from different runs of a model with a random operator may not fit together."""
        self._values.clear()

    def compute(self, names: Sequence[str]) -> None:
        """Run the graph up to these tensors, and keep their values. One run for many tensors saves time."""
        index = self.graph_index
        if sum(each.nbytes for values in self._values.values() for each in values or ()) > _MAX_CACHED_BYTES:
            self._values.clear()
        self._values |= {name: [sample[name] for sample in self._samples] for name in index.inputs}
        missing = [name for name in dict.fromkeys(names) if name not in self._values]
        self._values |= dict.fromkeys(missing)
        unknown = index.after_custom_op | index.non_numeric
        computable = [name for name in missing if name not in unknown] if self._samples else []
        if computable and not self._run_up_to(computable):
            # The values before an operator that no runtime has can still be computed.
            for name in sorted(computable, key=lambda each: len(index.ancestors([each])))[:-1]:
                if not self._run_up_to([name]):
                    break

    def _run_up_to(self, names: list[str]) -> bool:
        index, folder = self.graph_index, self._scratch / "values"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        known = {name: values for name, values in self._values.items() if values}
        nodes = index.ancestors(names, known)
        fed = {name: known[name] for name in index.inputs_of(nodes) if name in known}
        types = {name: TensorType(helper.np_dtype_to_tensor_dtype(values[0].dtype)) for name, values in fed.items()}
        self._write(folder, [index.nodes[each] for each in nodes], types, dict.fromkeys(names, TensorType()), {})
        with (folder / _FEEDS).open("wb") as stream:
            request = {"tensors": stream.name, "slots": self._write_samples(stream, fed)}
        if slots := self._call(tasks.compute_outputs, folder=str(folder), **request).value:
            computed = [read_arrays(folder / TENSORS, each) for each in slots]
            self._values |= {name: [sample[name] for sample in computed] for name in names}
        return bool(slots)

    def _random_values(self, name: str) -> list[Array] | None:
        """Replace a value that cannot be computed, if the graph fixes its type and shape."""
        element_type, axes = self.graph_index.types.get(name, TensorType())
        shape = tuple(size for size in axes or () if isinstance(size, int) and size > 0)
        if axes is None or len(shape) != len(axes):
            return None
        port = Input(name, element_type, None)
        return [random_values(port, shape, "positive", Draw(seed)) for seed in range(len(self._samples))]

    def _type_of(self, name: str, values: list[Array] | None, first_input: TensorType | None = None) -> TensorType:
        declared = self.graph_index.types.get(name)
        if not values:
            # A custom operator's output has whatever type its plugin gives it.
            guess = first_input or TensorType(TensorProto.FLOAT, [None])
            return declared or TensorType(guess.element_type, [None] * len(guess.shape or ()))
        shapes = (each.shape for each in values)
        axes = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=False)]
        if declared and any(bounds.min != bounds.max for bounds in self._export.workload.profile.values()):
            for position, size in enumerate((declared.shape or ())[: len(axes)]):
                axes[position] = axes[position] if isinstance(size, int) else None
        return TensorType(helper.np_dtype_to_tensor_dtype(values[0].dtype), axes)


def _value_of(reply: WorkerReply) -> Any:
    if reply.ending != "reply":
        advice = "Check that the temporary folder has room, and that --memory suffices to load the model."
        raise HostError(f"no subgraph could be extracted: {reply.message}", advice=advice, log=reply.log)
    return reply.value


def _rules_for(outputs: Sequence[str], rules: CompareOptions) -> CompareOptions:
    counts = {name: counter for name, counter in rules.counts.items() if name in outputs and counter in outputs}
    kept = {name for name in outputs if name in counts or name not in rules.counts}
    sets = tuple(filter(None, (tuple(name for name in group if name in kept) for group in rules.sets)))
    return rules.model_copy(update={"counts": counts, "sets": sets})
