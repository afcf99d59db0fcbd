"""How a user's file becomes an export. The file is read where it lies, and never copied."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from trtmatrix.checking.givens import read_givens
from trtmatrix.checking.roles import describe_inputs
from trtmatrix.checking.vetting import case_names, vet
from trtmatrix.checking.wishes import Wishes
from trtmatrix.errors import InputError
from trtmatrix.exporting import graphs
from trtmatrix.exporting.export import Export
from trtmatrix.exporting.studio import Studio
from trtmatrix.files import code_digest
from trtmatrix.store.records import Label
from trtmatrix.vocabulary import Precision


@dataclass(frozen=True)
class FileRecipe:
    label: Label
    path: Path
    wishes: Wishes
    #: Every file that the export depends on.
    files: tuple[Path, ...]
    operators: tuple[str, ...]
    #: The declared type of each output, if it is a tensor.
    outputs: dict[str, np.dtype[Any] | None]
    #: Wishes that could not be honoured, in sentences.
    remarks: tuple[str, ...] = ()

    def make(self, studio: Studio) -> Export:
        wishes = self.wishes.model_dump(mode="json")
        # Reading gigabytes to find that nothing changed would take longer than the check. Results go by content.
        stamps = [(path, (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path in self.files]
        function = "trtmatrix.checking.service:seal_file"
        return studio.cached(
            self.label,
            [stamps, wishes, code_digest("checking/*.py")],
            lambda folder: studio.seal(self.label, folder, function, path=str(self.path), wishes=wishes),
        )


def file_recipes(paths: Sequence[Path], wishes: Wishes) -> list[FileRecipe]:
    """Vet each file and hold the wishes against it. Raises InputError, with a line for each file that is refused."""
    paths = list({path.absolute(): path for path in paths}.values())
    recipes, problems = [], []
    for path, name in zip(paths, case_names(paths), strict=True):
        try:
            recipes.append(_recipe(path, name, wishes, alone=len(paths) == 1))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    return recipes


def _recipe(path: Path, name: str, wishes: Wishes, *, alone: bool) -> FileRecipe:
    vetted = vet(path)
    try:
        read_givens(describe_inputs(vetted.model), wishes)
    except InputError as error:
        raise (error if alone else InputError(f"{path}: {error}")) from None
    operators = tuple(graphs.operators(vetted.model))
    is_quantized = not {"QuantizeLinear", "DequantizeLinear"}.isdisjoint(operators)
    precision, remarks = _precision(wishes.precision, "int8" if is_quantized else graphs.own_precision(vetted.model))
    files = (vetted.path, *vetted.weight_files, *map(Path, (*wishes.inputs, *wishes.raw_inputs.values())))
    wishes = wishes.model_copy(update={"precision": precision})
    types = {value.name: value.type.tensor_type.elem_type for value in vetted.model.graph.output}
    outputs = {output: helper.tensor_dtype_to_np_dtype(kind) if kind else None for output, kind in types.items()}
    return FileRecipe(Label(case=name, precision=precision), vetted.path, wishes, files, operators, outputs, remarks)


def _precision(wanted: Precision | None, own: Precision) -> tuple[Precision, tuple[str, ...]]:
    """Weakly typed releases refuse a reduced graph unless the matching flag is set, and that is no finding."""
    if own == "int8" and wanted in ("fp16", "bf16"):
        return own, (f"Not honoured: {wanted}. A quantized graph is built with int8 alone.",)
    if own != "int8" and wanted == "int8":
        return own, ("Not honoured: int8. The graph has no Q/DQ nodes, and calibration is not checked.",)
    return (wanted if wanted and (own == "fp32" or wanted in ("fp16", "bf16")) else own), ()
