"""Makes an export of a piece of a graph, with the values that really flowed into it as its inputs."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from trtmatrix.catalog.case import Comparison, Form, ShapeRange
from trtmatrix.checking.drawing import draw_values
from trtmatrix.checking.roles import Input
from trtmatrix.checking.saving import save_model
from trtmatrix.comparing.arrays import Array, Arrays, read_arrays, write_arrays
from trtmatrix.exporting import graphs
from trtmatrix.exporting.export import MODEL, TENSORS, Export, write_manifest
from trtmatrix.exporting.studio import SERVICE_SECONDS, Studio
from trtmatrix.triage.anatomy import Anatomy
from trtmatrix.triage.shrinking import Nodes
from trtmatrix.worker.draw import Draw

#: Beyond this, intermediate values are forgotten, and computed again if they are needed.
_REMEMBERED_BYTES = 1 << 30


class Cutter:
    def __init__(self, export: Export, studio: Studio, scratch: Path) -> None:
        self.anatomy = Anatomy(graphs.load_graph(export.model))
        self._export, self._studio, self._scratch = export, studio, scratch
        self._samples = list(export.inputs())
        #: For each tensor, its value in each sample. None if no runtime could compute it.
        self._values: dict[str, list[Array] | None] = {}

    def cut(self, nodes: Nodes, folder: Path, *, with_reference: bool) -> Export | None:
        """Return None if the piece needs a tensor of which nothing is known."""
        anatomy, workload = self.anatomy, self._export.workload
        needed, given = anatomy.needs(nodes), anatomy.gives(nodes)
        self._compute([*needed, *given])
        fed: dict[str, list[Array]] = {}
        constants = []
        for name in needed:
            values = self._values[name]
            if values and name not in anatomy.data and all(np.array_equal(values[0], other) for other in values):
                constants.append(numpy_helper.from_array(values[0], name))  # Parsers insist on many such constants.
            elif values is not None or (values := self._invented(name)) is not None:
                fed[name] = values
            else:
                return None
        inputs = [anatomy.inputs.get(name) or self._describe(name, values) for name, values in fed.items()]
        outputs = [self._describe(name, self._values[name], like=inputs) for name in given]
        folder.mkdir()
        save_model(anatomy.piece(nodes, inputs, outputs, constants), self._export.model.parent, folder / MODEL)
        samples = [{name: values[number] for name, values in fed.items()} for number in range(len(self._samples))]
        form = Form(
            kind="onnx",
            profile={name: workload.profile[name] for name in fed if name in workload.profile},
            compare=_rules_for(given, workload.compare),
            **workload.model_dump(include={"precision", "settings", "timeout"}),
        )
        return self._seal(folder, form, samples, with_reference)

    def _seal(self, folder: Path, form: Form, samples: list[Arrays], with_reference: bool) -> Export | None:
        with (folder / TENSORS).open("wb") as stream:
            slots = [write_arrays(stream, sample) for sample in samples]
        precision = self._export.workload.compared_as
        request = {
            "form": form.model_dump(),
            "slots": slots,
            "compared_as": precision,
            "with_reference": with_reference,
        }
        manifest = self._studio.seal(self._export.label, folder, "trtmatrix.triage.service:seal_piece", **request)
        if manifest.workload is None:
            return None
        write_manifest(folder, manifest)
        return Export(folder, manifest)

    def _compute(self, names: Sequence[str]) -> None:
        anatomy = self.anatomy
        if sum(each.nbytes for values in self._values.values() for each in values or ()) > _REMEMBERED_BYTES:
            self._values.clear()
        self._values |= {name: [sample[name] for sample in self._samples] for name in anatomy.inputs}
        missing = [name for name in dict.fromkeys(names) if name not in self._values]
        self._values |= dict.fromkeys(missing)
        knowable = [name for name in missing if name not in anatomy.unknowable] if self._samples else []
        if knowable and not self._run_up_to(knowable):
            # One operator that no runtime has must not cost us the values before it.
            for name in sorted(knowable, key=lambda each: len(anatomy.ancestors([each])))[:-1]:
                if not self._run_up_to([name]):
                    break

    def _run_up_to(self, names: list[str]) -> bool:
        anatomy, folder = self.anatomy, self._scratch / "values"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        outputs = [ValueInfoProto(name=name) for name in names]
        model = anatomy.piece(anatomy.ancestors(names), list(anatomy.inputs.values()), outputs)
        save_model(model, self._export.model.parent, folder / MODEL)
        request = {"tensors": str(self._export.folder / TENSORS), "slots": self._export.workload.samples}
        with self._studio.service() as worker:
            slots = worker.call(
                "trtmatrix.triage.service:compute", SERVICE_SECONDS, folder=str(folder), **request
            ).value
        if slots:
            computed = [read_arrays(folder / TENSORS, each) for each in slots]
            self._values |= {name: [sample[name] for sample in computed] for name in names}
        return bool(slots)

    def _invented(self, name: str) -> list[Array] | None:
        """Stand in for a value that cannot be computed, if the graph fixes its type and shape."""
        tensor = self.anatomy.declared.get(name, ValueInfoProto()).type.tensor_type
        if not tensor.HasField("shape") or not all(axis.dim_value > 0 for axis in tensor.shape.dim):
            return None
        port, shape = Input(name, tensor.elem_type, None), tuple(axis.dim_value for axis in tensor.shape.dim)
        return [draw_values(port, shape, "positive", Draw(seed)) for seed in range(len(self._samples))]

    def _describe(self, name: str, values: list[Array] | None, like: Sequence[ValueInfoProto] = ()) -> ValueInfoProto:
        declared = self.anatomy.declared.get(name)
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


def _rules_for(outputs: Sequence[str], rules: Comparison) -> Comparison:
    counts = {name: counter for name, counter in rules.counts.items() if name in outputs and counter in outputs}
    kept = {name for name in outputs if name in counts or name not in rules.counts}
    sets = tuple(filter(None, (tuple(name for name in group if name in kept) for group in rules.sets)))
    return rules.model_copy(update={"counts": counts, "sets": sets})
