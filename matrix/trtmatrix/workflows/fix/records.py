"""What the search in the main process and the ONNX worker tell each other."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from trtmatrix.enums import Allow, Reason
from trtmatrix.export.manifest import Export, Finalized, Manifest
from trtmatrix.graph.edits import Edit, Scope
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.sources.onnx_file import FileSource
from trtmatrix.verdict.attempt import Attempt, Record


class Original(Record):
    """The model that is being repaired."""

    folder: str
    manifest: Manifest
    #: Set if the model cannot run at the sizes that these options ask for. Then they are tried on each candidate.
    failed_options: CheckOptions | None = None

    @classmethod
    def of(cls, export: Export, source: object = None) -> Original:
        """A user's file that cannot run at the sizes asked for may have no samples. It can still be repaired."""
        manifest, options = export.manifest, None
        if isinstance(source, FileSource) and manifest.facts.verdict.reason == Reason.FIXED_SIZE:
            manifest, options = manifest.model_copy(update={"model": str(source.path)}), source.check_options
        return cls(folder=str(export.folder), manifest=manifest, failed_options=options)

    @property
    def export(self) -> Export:
        return Export(Path(self.folder), self.manifest)

    @property
    def is_fp16(self) -> bool:
        return self.manifest.label.precision == "fp16"


class RuleInfo(Record):
    """A rule, for a process that does not load the rules."""

    description: str
    needs: Allow | None = None


class Request(Record):
    """Asks for the rules that fit some nodes."""

    labels: tuple[str, ...]
    scope: Scope = "nodes"
    kinds: tuple[Allow, ...] = ()
    excluded: tuple[Edit, ...] = ()
    #: For FP16: whether keeping a node in FP32 comes before the rules, and not after them.
    prefers_fp32: bool = False
    skips_global: bool = False


class Proposal(Record):
    edits: tuple[Edit, ...] = ()
    #: What must be allowed for them.
    kinds: tuple[Allow, ...] = ()
    #: Why no rule could be tried.
    problem: str = ""
    #: Why the rules for a node's operator do not fit it.
    refusals: tuple[tuple[Edit, str], ...] = ()


class Proof(Record):
    """How a candidate compares with the original on the CPU."""

    #: How it differs, as a clause. Empty if it does not.
    problem: str = ""
    #: What could not be compared, as a clause. Empty if everything could.
    unproved: str = ""
    samples: int = 0
    #: How many different sets of input sizes the samples have.
    sizes: int = 0
    #: How many of the samples are shifted or scaled.
    scaled: int = 0
    #: For an approximate repair: the largest root mean square error of an output, as a fraction of the output's own.
    error: float | None = None


class Candidate(Record):
    """The original with some edits, as the worker wrote it."""

    #: Those that still fitted.
    edits: tuple[Edit, ...] = ()
    rules: dict[str, RuleInfo] = {}
    #: The edit that added each node, by the node's label.
    owners: dict[str, Edit] = {}
    #: The label that a node had before the conversion to FP16, where that changed it.
    former_labels: dict[str, str] = {}
    notes: tuple[str, ...] = ()
    #: The values that an output now gives an index into, by the output's name.
    lookup_tables: dict[str, list[Any]] = {}
    proof: Proof = Proof()
    #: Set if the graph fails on any release: it overflows in FP16, or cannot run at a size that it declares.
    failure: Attempt | None = None
    #: None if it is not worth giving to a target.
    finalized: Finalized | None = None
    #: How many nodes compute in FP16. None unless FP16 was asked for.
    fp16_nodes: int | None = None
    #: Whether the original had no such nodes.
    is_converted: bool = False

    @property
    def kinds(self) -> set[Allow]:
        return {each.needs for each in self.rules.values() if each.needs}
