"""Exports a changed graph so that it is run like its original, and compared with the original's reference outputs."""

from __future__ import annotations

import copy
from pathlib import Path

import onnx_ir as ir

from trtmatrix.enums import DEFAULT_VARIANT
from trtmatrix.errors import InputError
from trtmatrix.export.manifest import MODEL, Export, Manifest, ReferenceModel
from trtmatrix.export.service import ExportService
from trtmatrix.files import code_digest, file_stamp
from trtmatrix.graph import queries
from trtmatrix.graph.files import save_model, serialize
from trtmatrix.graph.ports import port_differences
from trtmatrix.sources.tasks import finalize_derived


class DerivedSource:
    """It keeps the original's inputs, optimization profile, precision, settings and reference.

    The allowed differences and the fallback reference come from the original graph too. Otherwise a change that
    broke the model would be compared with itself, and pass.
    """

    def __init__(self, original: Export, model: ir.Model) -> None:
        """Later changes to `model` have no effect. Raises InputError if its inputs or outputs are not the original's.

        External weights without a `base_dir` are looked for beside the original's file.
        """
        if original.manifest.workload is None:
            raise InputError(f"{original.label.title} has no ONNX file to derive a graph from.")
        self._original, self._model = original, serialize(model, original.model.parent)
        if differences := "; ".join(port_differences(original.workload.ports, queries.ports(self._model))):
            raise InputError(f"A derived graph must keep the inputs and outputs of its original, but {differences}.")
        variant = "derived" if original.label.variant == DEFAULT_VARIANT else f"{original.label.variant}-derived"
        self.label = original.label.model_copy(update={"variant": variant})

    def make(self, export_service: ExportService) -> Export:
        original = self._original
        reference = ReferenceModel(path=str(original.reference_model.absolute()), key=original.reference_key)

        def fill(folder: Path) -> Manifest:
            # Runtimes accept external weights only inside the model's folder, so these have to be copied.
            save_model(copy.deepcopy(self._model), Path(), folder / MODEL)
            request = {"original_folder": str(original.folder.absolute()), "original": original.manifest.model_dump()}
            manifest = export_service.finalize(self.label, folder, finalize_derived, **request)
            return manifest.model_copy(update={"reference_model": reference})

        graph = queries.graph_digest(copy.deepcopy(self._model), Path(), file_stamp)
        key = [graph, original.fingerprint, reference.path, code_digest("sources/*.py")]
        return export_service.get_or_create(self.label, key, fill)
