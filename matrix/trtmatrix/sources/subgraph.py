"""Makes an export of a piece of a graph, with the values that really flowed into it as its inputs."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from trtmatrix.config.case import CaseSpec, CompareOptions, ShapeRange
from trtmatrix.export.manifest import MODEL, TENSORS, Export, write_manifest
from trtmatrix.export.service import SERVICE_SECONDS, ExportService
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Array, Arrays, read_arrays, write_arrays
from trtmatrix.graph.extract import GraphIndex, Nodes
from trtmatrix.graph.files import save_model
from trtmatrix.sources.input_hints import Input
from trtmatrix.sources.random_inputs import draw_values
from trtmatrix.worker.draw import Draw

#: Beyond this, intermediate values are forgotten, and computed again if they are needed.
_REMEMBERED_BYTES = 1 << 30


class SubgraphExporter:
    def __init__(self, export: Export, export_service: ExportService, scratch: Path) -> None:
        self.graph_index = GraphIndex(queries.load_graph(export.model))
        self._export, self._export_service, self._scratch = export, export_service, scratch
        self._samples = list(export.inputs())
        #: For each tensor, its value in each sample. None if no runtime could compute it.
        self._values: dict[str, list[Array] | None] = {}

    def cut(self, nodes: Nodes, folder: Path, *, with_reference: bool) -> Export | None:
        """Return None if the piece needs a tensor of which nothing is known."""
        graph_index, workload = self.graph_index, self._export.workload
        needed, given = graph_index.needs(nodes), graph_index.gives(nodes)
        self._compute([*needed, *given])
        fed: dict[str, list[Array]] = {}
        constants = []
        for name in needed:
            values = self._values[name]
            if values and name not in graph_index.data and all(np.array_equal(values[0], other) for other in values):
                constants.append(numpy_helper.from_array(values[0], name))  # Parsers insist on many such constants.
            elif values is not None or (values := self._invented(name)) is not None:
                fed[name] = values
            else:
                return None
        inputs = [graph_index.inputs.get(name) or self._describe(name, values) for name, values in fed.items()]
        outputs = [self._describe(name, self._values[name], like=inputs) for name in given]
        folder.mkdir()
        save_model(graph_index.piece(nodes, inputs, outputs, constants), self._export.model.parent, folder / MODEL)
        samples = [{name: values[number] for name, values in fed.items()} for number in range(len(self._samples))]
        form = CaseSpec(
            kind="onnx",
            profile={name: workload.profile[name] for name in fed if name in workload.profile},
            compare=_rules_for(given, workload.compare),
            **workload.model_dump(include={"precision", "settings", "timeout"}),
        )
        return self._finalize(folder, form, samples, with_reference)

    def _finalize(self, folder: Path, form: CaseSpec, samples: list[Arrays], with_reference: bool) -> Export | None:
        with (folder / TENSORS).open("wb") as stream:
            slots = [write_arrays(stream, sample) for sample in samples]
        precision = self._export.workload.compared_as
        request = {
            "form": form.model_dump(),
            "slots": slots,
            "compared_as": precision,
            "with_reference": with_reference,
        }
        manifest = self._export_service.finalize(
            self._export.label, folder, "trtmatrix.sources.tasks:finalize_subgraph", **request
        )
        if manifest.workload is None:
            return None
        write_manifest(folder, manifest)
        return Export(folder, manifest)

    def _compute(self, names: Sequence[str]) -> None:
        graph_index = self.graph_index
        if sum(each.nbytes for values in self._values.values() for each in values or ()) > _REMEMBERED_BYTES:
            self._values.clear()
        self._values |= {name: [sample[name] for sample in self._samples] for name in graph_index.inputs}
        missing = [name for name in dict.fromkeys(names) if name not in self._values]
        self._values |= dict.fromkeys(missing)
        knowable = [name for name in missing if name not in graph_index.unknowable] if self._samples else []
        if knowable and not self._run_up_to(knowable):
            # One operator that no runtime has must not cost us the values before it.
            for name in sorted(knowable, key=lambda each: len(graph_index.ancestors([each])))[:-1]:
                if not self._run_up_to([name]):
                    break

    def _run_up_to(self, names: list[str]) -> bool:
        graph_index, folder = self.graph_index, self._scratch / "values"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        outputs = [ValueInfoProto(name=name) for name in names]
        model = graph_index.piece(graph_index.ancestors(names), list(graph_index.inputs.values()), outputs)
        save_model(model, self._export.model.parent, folder / MODEL)
        request = {"tensors": str(self._export.folder / TENSORS), "slots": self._export.workload.samples}
        with self._export_service.service() as worker:
            slots = worker.call(
                "trtmatrix.sources.tasks:compute_outputs", SERVICE_SECONDS, folder=str(folder), **request
            ).value
        if slots:
            computed = [read_arrays(folder / TENSORS, each) for each in slots]
            self._values |= {name: [sample[name] for sample in computed] for name in names}
        return bool(slots)

    def _invented(self, name: str) -> list[Array] | None:
        """Stand in for a value that cannot be computed, if the graph fixes its type and shape."""
        tensor = self.graph_index.declared.get(name, ValueInfoProto()).type.tensor_type
        if not tensor.HasField("shape") or not all(axis.dim_value > 0 for axis in tensor.shape.dim):
            return None
        port, shape = Input(name, tensor.elem_type, None), tuple(axis.dim_value for axis in tensor.shape.dim)
        return [draw_values(port, shape, "positive", Draw(seed)) for seed in range(len(self._samples))]

    def _describe(self, name: str, values: list[Array] | None, like: Sequence[ValueInfoProto] = ()) -> ValueInfoProto:
        declared = self.graph_index.declared.get(name)
        if not values:
            # A custom operator's output has whatever type its plugin gives it.
            guess = like[0].type.tensor_type.elem_type if like else TensorProto.FLOAT
            rank = len(like[0].type.tensor_type.shape.dim) if like else 1
            return declared or helper.make_tensor_value_info(name, guess, [None] * rank)
        axes = [
            sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*(each.shape for each in values), strict=False)
        ]
        if declared and any(map(_spans_sizes, self._export.workload.profile.values())):
            for position, axis in enumerate(declared.type.tensor_type.shape.dim[: len(axes)]):
                axes[position] = axes[position] if axis.HasField("dim_value") else None
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values[0].dtype), axes)


def _spans_sizes(bounds: ShapeRange) -> bool:
    return bounds.min != bounds.max


def _rules_for(outputs: Sequence[str], rules: CompareOptions) -> CompareOptions:
    counts = {name: counter for name, counter in rules.counts.items() if name in outputs and counter in outputs}
    kept = {name for name in outputs if name in counts or name not in rules.counts}
    sets = tuple(filter(None, (tuple(name for name in group if name in kept) for group in rules.sets)))
    return rules.model_copy(update={"counts": counts, "sets": sets})
