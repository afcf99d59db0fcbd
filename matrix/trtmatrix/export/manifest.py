"""An export on disk: ``export.json``, ``model.onnx`` and ``tensors.bin`` in one folder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import ValidationError

from trtmatrix.config.case import CaseSpec, CompareOptions, ShapeRange
from trtmatrix.config.entries import Settings
from trtmatrix.enums import Precision, Stage
from trtmatrix.errors import InputError
from trtmatrix.files import digest, file_digest
from trtmatrix.graph.ports import Port
from trtmatrix.store.records import FORMAT, ExportInfo, ModelId
from trtmatrix.verdict.attempt import Attempt, Record

if TYPE_CHECKING:
    from trtmatrix.graph.arrays import Arrays

MANIFEST = "export.json"
MODEL = "model.onnx"
FP16_MODEL = "model.fp16.onnx"
#: What a conversion to FP16 changed, where that was done before the rest of the export.
FP16_RECORD = "model.fp16.json"
TENSORS = "tensors.bin"

#: What produced the expected outputs. Only a runtime's are ever checked against a second runtime.
ReferenceSource = Literal["torch", "author", "onnxruntime", "onnx.reference"]
#: Where each tensor lies in a file, by name.
Slots = dict[str, dict[str, Any]]


class Workload(Record):
    """Everything that a target is given. Exports with equal workloads are built once."""

    #: A fingerprint of the graph and its weights, without metadata.
    graph: str
    #: A fingerprint of the tensor file.
    data: str
    nodes: int
    operators: tuple[str, ...]
    ports: tuple[Port, ...]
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
    #: If it is set, it replaces `timeout` for the stage `build`.
    build_timeout: float | None = None

    def timeout_of(self, stage: Stage | None) -> float:
        return self.build_timeout if self.build_timeout and stage is Stage.BUILD else self.timeout

    @property
    def longest_timeout(self) -> float:
        """For a case or a command, which has one timeout for all stages."""
        return max(map(self.timeout_of, Stage))

    def case_spec(self, **changes: Any) -> CaseSpec:
        """Return the keys with which another graph is built, run and compared in the same way."""
        keys = self.model_dump(include={"profile", "feedback", "precision", "compare", "settings"})
        return CaseSpec(kind="onnx", **keys | {"timeout": self.longest_timeout} | changes)


class Finalized(Record):
    """The part of a `Manifest` that the ONNX worker finds."""

    facts: ExportInfo
    workload: Workload | None = None
    model: str = MODEL
    fp16_model: str | None = None
    fp16_problem: str = ""
    #: The files that the case read.
    imported_files: tuple[str, ...] = ()

    def with_facts(self, **changes: Any) -> Self:
        return self.model_copy(update={"facts": self.facts.model_copy(update=changes)})

    def with_verdict(self, **changes: Any) -> Self:
        return self.with_facts(verdict=self.facts.verdict.model_copy(update=changes))

    def with_workload(self, **changes: Any) -> Self:
        assert self.workload is not None
        return self.model_copy(update={"workload": self.workload.model_copy(update=changes)})

    def manifest(self, label: ModelId, *, is_final: bool = True) -> Manifest:
        fields = {name: value for name, value in self if name != "imported_files"}
        return Manifest(label=label, sources=file_digests(self.imported_files), is_final=is_final, **fields)


class ReferenceModel(Record):
    """The original of a derived graph."""

    path: str
    #: The key under which its references are cached.
    key: str


class Manifest(Record):
    format: int = FORMAT
    label: ModelId
    facts: ExportInfo
    #: None if there is no file that a target can be given.
    workload: Workload | None = None
    #: Relative to the folder, or absolute for a user's own file, which is not copied.
    model: str = MODEL
    #: Likewise: the model as an FP16 graph, where FP16 was asked for.
    fp16_model: str | None = None
    #: Why there is none, though FP16 was asked for.
    fp16_problem: str = ""
    #: The size of each file, by which one that was truncated is noticed.
    sizes: dict[str, int] = {}
    #: A fingerprint of each file that the case imported.
    sources: dict[str, str] = {}
    #: False if the next run should make it again, since a crash or a host error affected this one.
    is_final: bool = True
    #: Set only for a derived graph.
    reference_model: ReferenceModel | None = None


@dataclass(frozen=True)
class Export:
    folder: Path
    manifest: Manifest
    #: Whether the folder will soon be removed. Its references then go into it, and its results are not kept.
    is_temporary: bool = False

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
    def reference_model(self) -> Path:
        """The graph that defines the correct outputs. For a derived graph it is the original."""
        return Path(self.manifest.reference_model.path) if self.manifest.reference_model else self.model

    @property
    def reference_key(self) -> str:
        return self.manifest.reference_model.key if self.manifest.reference_model else self.fingerprint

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

    def with_manifest(self, **changes: Any) -> Export:
        return replace(self, manifest=self.manifest.model_copy(update=changes))

    def with_workload(self, **changes: Any) -> Export:
        return self.with_manifest(workload=self.workload.model_copy(update=changes))

    def compared_as(self, precision: Precision) -> Export:
        """Return the export with its errors on the scale of `precision`, unless the graph's own is coarser."""
        from trtmatrix.reference.comparison import loosest

        return self.with_workload(compared_as=loosest(self.workload.compared_as, precision))

    def at_sample(self, number: int) -> Export:
        """Return the export with one of its samples, and an optimization profile of that sample's sizes alone."""
        sample = self.workload.samples[number]
        shapes = {name: tuple(slot["shape"]) for name, slot in sample.items()}
        profile = {name: ShapeRange(min=shape, opt=shape, max=shape) for name, shape in shapes.items()}
        expected = self.workload.expected[number : number + 1]
        return self.with_workload(samples=(sample,), expected=expected, profile=profile)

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
        """An export is its own model source."""
        return self

    def _read(self, groups: tuple[Slots, ...]) -> Iterator[Arrays]:
        from trtmatrix.graph.arrays import map_arrays

        return (map_arrays(self.folder / TENSORS, slots) for slots in groups)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    sizes = {path.name: path.stat().st_size for path in sorted(folder.iterdir()) if path.name != MANIFEST}
    unset = set() if manifest.reference_model else {"reference_model"}
    text = manifest.model_copy(update={"sizes": sizes}).model_dump_json(exclude=unset)
    (folder / MANIFEST).write_text(text, encoding="utf-8")


def file_digests(paths: Iterable[str]) -> dict[str, str]:
    return {path: file_digest(Path(path)) for path in paths if Path(path).is_file()}
