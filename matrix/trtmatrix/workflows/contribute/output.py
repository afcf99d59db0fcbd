"""The file that `contribute` fills. It is also the record of what is done, so another host can resume from it."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from pydantic import ValidationError

from trtmatrix import __version__
from trtmatrix.config.entries import Target, describe_settings
from trtmatrix.contributions.files import read_contribution, write_contribution
from trtmatrix.contributions.records import Cell, Column, Contribution, Verdict, model_title
from trtmatrix.contributions.redaction import Redactor
from trtmatrix.errors import InputError
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import ModelSource
from trtmatrix.files import cache_dir, code_digest, digest, is_stream, write_atomically
from trtmatrix.runner.column import VERDICT_CODE
from trtmatrix.sources.cases import CaseSource
from trtmatrix.store.records import Result
from trtmatrix.versions import release
from trtmatrix.workflows.contribute.models import definition, graph_hash, name_of
from trtmatrix.workflows.output_paths import check_model_output

_MODEL_CODE = ("sources/generated/**/*.py", "sources/onnx_suite/*.py", "workflows/contribute/controls/*.*")
_NEW_FILE = "Send it as it is, and go on with another --output."


class Output:
    def __init__(self, path: Path, name: str | None) -> None:
        """Raises InputError for a path or a name that cannot be used. The file is not touched."""
        check_model_output(path, (), ())
        if is_stream(path):
            raise InputError(f"{path} is not a plain file. The command reads its output again to resume.")
        self.path = path
        self._redact = Redactor.for_this_host()
        earlier = _resumed(path) if os.path.lexists(path) else None
        try:
            header = Contribution(
                format=1,
                source=earlier.source if earlier else _source_id(),
                name=name or (earlier.name if earlier else ""),
                trtmatrix=__version__,
                onnx=version("onnx"),
                code=_code(),
            )
        except ValidationError:
            raise InputError(f"--name '{name}' needs 1 to 60 letters, digits, spaces, dots or hyphens.") from None
        self.contribution = header.model_copy(update={"columns": earlier.columns if earlier else ()})
        #: What the file holds. None if there is no file.
        self.written = earlier

    def check_cases(self, sources: Iterable[ModelSource]) -> None:
        """Raise InputError if the file has results of an earlier definition of these cases."""
        definitions = {name_of(each): definition(each.variant) for each in sources if isinstance(each, CaseSource)}
        for column in self.contribution.columns:
            for name, cell in column.cells.items():
                if definitions.get(name, cell.definition) != cell.definition:
                    raise InputError(f"{model_title(name)} has changed since {self.path} was made. {_NEW_FILE}")

    def column_for(self, target: Target, gpu: str | None) -> Column | None:
        """Return the column that an earlier call made for a catalogued release, without installing the release."""
        wanted = (target.product, target.frontend, describe_settings(target.settings.changed()), gpu)
        numbers = release(target.version)
        for column in self.contribution.columns:
            is_same_release = bool(numbers) and release(column.version)[: len(numbers)] == numbers
            if is_same_release and (column.product, column.frontend, column.settings, column.gpu) == wanted:
                return column
        return None

    def cell(self, source: ModelSource, export: Export, result: Result) -> Cell:
        facts = export.manifest.facts
        return Cell(
            opset=facts.opset,
            precision=export.workload.precision,
            torch=".".join(map(str, release(facts.versions["torch"]))) if result.exporter else None,
            definition=definition(source.variant) if isinstance(source, CaseSource) else None,
            graph=graph_hash(export),
            content=facts.content,
            trigger_absent=result.trigger_absent,
            flaky=result.flaky,
            verdict=Verdict.of(result.verdict, self._redact),
        )

    def add(self, column: Column) -> None:
        self.contribution = self.contribution.with_column(column)
        self.save()

    def save(self) -> None:
        """A file with control cells alone would say nothing, so it is not written."""
        if self.contribution != self.written and any(column.cells for column in self.contribution.columns):
            write_contribution(self.path, self.contribution)
            self.written = self.contribution


def _resumed(path: Path) -> Contribution:
    try:
        earlier = read_contribution(path)
    except InputError as error:
        raise InputError(f"{error}. It was left as it is. Remove it, or choose another --output.") from None
    if earlier.code != _code():
        raise InputError(f"{path} was made with another version of trtmatrix or onnx. {_NEW_FILE}")
    return earlier


def _code() -> str:
    return digest(code_digest(*VERDICT_CODE, *_MODEL_CODE), version("onnx"))


def _source_id() -> str:
    """It is random, so it says nothing about the host."""
    path = cache_dir() / "contribute" / "source"
    with suppress(OSError, ValueError):
        if re.fullmatch(r"[0-9a-f]{24}", known := path.read_text(encoding="ascii")):
            return known
    write_atomically(path, made := secrets.token_hex(12))
    return made
