"""An export on disk: ``export.json``, ``model.onnx`` and ``tensors.bin`` in one folder."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ValidationError

from trtmatrix.config.case import CompareOptions, ShapeRange
from trtmatrix.config.entries import Settings
from trtmatrix.enums import Precision
from trtmatrix.errors import InputError
from trtmatrix.files import digest
from trtmatrix.store.records import FORMAT, ExportInfo, ModelId
from trtmatrix.verdict.attempt import Attempt, Record

if TYPE_CHECKING:
    from trtmatrix.graph.arrays import Arrays

MANIFEST = "export.json"
MODEL = "model.onnx"
FP16_MODEL = "model.fp16.onnx"
TENSORS = "tensors.bin"

#: Whose word the expected outputs are. Only a runtime's is ever doubted.
ReferenceSource = Literal["torch", "author", "onnxruntime", "onnx.reference"]
Slots = dict[str, dict[str, Any]]


class Workload(Record):
    """All that a target is given. Exports with equal workloads are built once."""

    #: A fingerprint of the graph and its weights, metadata aside.
    graph: str
    #: One of the tensors.
    data: str
    nodes: int
    operators: tuple[str, ...]
    ports: tuple[dict[str, Any], ...]
    profile: dict[str, ShapeRange] = {}
    samples: tuple[Slots, ...] = ()
    #: For each sample. Empty if there is no reference.
    expected: tuple[Slots, ...] = ()
    authority: ReferenceSource | None = None
    feedback: dict[str, str] = {}
    precision: Precision = "fp32"
    #: The looser of the precision that was asked for and the graph's own. It sets the scale of errors.
    compared_as: Precision = "fp32"
    #: The coarsest precision that the graph's own nodes compute in. None in an export of the first release.
    graph_precision: Precision | None = None
    compare: CompareOptions = CompareOptions()
    settings: Settings = Settings()
    timeout: float = 900


class Manifest(Record):
    format: int = FORMAT
    label: ModelId
    facts: ExportInfo
    #: None if there is no file that a target could fairly be given.
    workload: Workload | None = None
    #: Relative to the folder, or absolute for a user's own file, which is not copied.
    model: str = MODEL
    #: Likewise: the model as an FP16 graph, where FP16 was asked for.
    fp16_model: str | None = None
    #: Why there is none, though FP16 was asked for.
    fp16_problem: str = ""
    #: The size of each file, by which one that was cut short is noticed.
    sizes: dict[str, int] = {}
    #: A fingerprint of each file that the case imported.
    sources: dict[str, str] = {}
    #: False if the next run should make it again, since that may go better.
    is_final: bool = True


@dataclass(frozen=True)
class Export:
    folder: Path
    manifest: Manifest

    @classmethod
    def load(cls, folder: Path) -> Export:
        try:
            manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
            if manifest.format > FORMAT:
                raise InputError(f"{folder} was exported by a newer trtmatrix. Upgrade to read it.")
            for name, size in manifest.sizes.items():
                if (folder / name).stat().st_size != size:
                    raise InputError(f"{folder / name} is cut short or changed. Export it again.")
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}. Export it again.") from None
        except ValidationError:
            raise InputError(f"{folder / MANIFEST} is damaged. Export it again.") from None
        return cls(folder, manifest)

    @classmethod
    def without_file(cls, label: ModelId, verdict: Attempt, **facts: Any) -> Export:
        return cls(Path(), Manifest(label=label, facts=ExportInfo(verdict=verdict, **facts)))

    @property
    def label(self) -> ModelId:
        return self.manifest.label

    @property
    def workload(self) -> Workload:
        assert self.manifest.workload is not None, "only an export with a file reaches a target"
        return self.manifest.workload

    @property
    def model(self) -> Path:
        return self.folder / self.manifest.model

    @property
    def fp16_model(self) -> Path | None:
        return self.folder / self.manifest.fp16_model if self.manifest.fp16_model else None

    @property
    def fingerprint(self) -> str:
        return digest(self.workload.model_dump_json())

    @property
    def has_own_types(self) -> bool:
        """Whether the graph itself is in the reduced precision that was asked for, and is not converted by anyone."""
        workload = self.workload
        if workload.graph_precision is None:
            return workload.precision != "fp16" or self.label.suite is not None or self.fp16_model == self.model
        return self.label.suite is not None or workload.graph_precision == workload.precision

    @property
    def folders(self) -> tuple[Path, ...]:
        """The folders that a worker must see. The parent is named, so that one worker serves its siblings too."""
        return (self.folder.parent, self.model.parent) if self.model.parent != self.folder else (self.folder.parent,)

    def compared_as(self, precision: Precision) -> Export:
        """Return the export with its errors on the scale of `precision`, unless the graph's own is coarser."""
        from trtmatrix.reference.comparison import loosest

        workload = self.workload.model_copy(update={"compared_as": loosest(self.workload.compared_as, precision)})
        return Export(self.folder, self.manifest.model_copy(update={"workload": workload}))

    def damaged_file(self) -> str | None:
        """Return the name of a file that has been removed or cut short since the export was loaded."""
        for name, size in self.manifest.sizes.items():
            path = self.folder / name
            if not path.is_dir() and not (path.exists() and path.stat().st_size == size):
                return name
        return None

    def inputs(self) -> Iterator[Arrays]:
        return self._read(self.workload.samples)

    def expected(self) -> Iterator[Arrays]:
        return self._read(self.workload.expected)

    def make(self, export_service: object) -> Export:
        """An export is its own recipe."""
        return self

    def _read(self, groups: tuple[Slots, ...]) -> Iterator[Arrays]:
        from trtmatrix.graph.arrays import map_arrays

        return (map_arrays(self.folder / TENSORS, slots) for slots in groups)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    sizes = {path.name: path.stat().st_size for path in sorted(folder.iterdir()) if path.name != MANIFEST}
    (folder / MANIFEST).write_text(manifest.model_copy(update={"sizes": sizes}).model_dump_json(), encoding="utf-8")
