"""The workflow of `record`: adds expectations to case files, and keeps their comments, encoding and line ends."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Array

from trtmatrix.config.case import CaseFile, Expectation
from trtmatrix.config.catalog import load_catalog
from trtmatrix.config.corpus import load_corpus
from trtmatrix.config.toml_reader import byte_order_mark, decode, parse_toml, validate, with_plain_line_ends
from trtmatrix.enums import ExitCode
from trtmatrix.errors import InputError, suggest
from trtmatrix.files import replacing
from trtmatrix.store.records import Result
from trtmatrix.store.store import Store
from trtmatrix.workflows.record.expectations import known_releases, record


@dataclass
class RecordResult:
    #: The new expectations of each case file.
    added: dict[Path, list[Expectation]] = field(default_factory=dict)
    #: The cells that still fail a run, and what a person must do about each.
    unresolved: list[tuple[Result, str]] = field(default_factory=list)
    #: Case files that could not be read or written.
    problems: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.USAGE if self.problems else ExitCode.UNEXPECTED if self.unresolved else ExitCode.OK


def record_failures(out: Path, globs: Sequence[str], *, dry_run: bool) -> RecordResult:
    corpus = load_corpus()
    results = [result for result in Store(out).latest().values() if not result.suite]
    names = _matching_cases({result.case for result in results} & {*corpus.cases, *corpus.problems}, globs, out)
    releases = known_releases(load_catalog(), results)
    done = RecordResult(problems=[corpus.problems[name] for name in names if name in corpus.problems])
    for case in (corpus.cases[name] for name in names if name in corpus.cases):
        recording = record(case.file, [result for result in results if result.case == case.name], releases)
        done.unresolved += recording.left
        path = Path("cases", case.name, "case.toml")
        try:
            if recording.added and not dry_run:
                if path.parent.resolve() != case.folder.resolve():
                    advice = f"Copy {case.folder} into cases/, and record again."
                    raise InputError(f"{case.name} comes with trtmatrix. {advice}")
                add_expectations(path, recording.added)
            done.added |= {path: recording.added} if recording.added else {}
        except InputError as error:
            done.problems.append(str(error))
    return done


def _matching_cases(names: set[str], globs: Sequence[str], out: Path) -> list[str]:
    if not names:
        raise InputError(f"{out} holds no results of cases. Run `trtmatrix run` first, with the same --out.")
    for glob in globs:
        if not any(fnmatchcase(name, glob) for name in names):
            raise InputError(f"{out} holds no results of a case '{glob}'. {suggest(glob, names)}")
    return sorted(name for name in names if not globs or any(fnmatchcase(name, glob) for glob in globs))


def as_toml(expectations: Sequence[Expectation]) -> str:
    return "\n".join(f"[[expect]]\n{tomlkit.dumps(_table(each))}" for each in expectations)


def add_expectations(path: Path, expectations: Sequence[Expectation]) -> None:
    """Raises InputError, and leaves the file as it was, if it cannot be written or would not read back."""
    try:
        data = path.read_bytes()
        edited = _with_expectations(decode(data, path), expectations)
        validate(CaseFile, parse_toml(edited, str(path)), path)
        mark, codec = byte_order_mark(data)
        if not os.access(path, os.W_OK):  # Replacing it would get round that.
            raise InputError(f"{path} is read-only.")
        with replacing(path.resolve()) as draft:
            draft.write_bytes(mark + edited.encode(codec))
            shutil.copymode(path, draft)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _with_expectations(text: str, expectations: Sequence[Expectation]) -> str:
    found = re.search(r"\r*\n|\r", text)
    line_end, plain = found[0] if found else "\n", with_plain_line_ends(text)
    document = tomlkit.parse(plain)
    listed = document.get("expect")
    if isinstance(listed, Array):  # Written as `expect = [...]`, which no `[[expect]]` may follow.
        for each in expectations:
            table = tomlkit.inline_table()
            table.update(_table(each))
            listed.append(table)
        return tomlkit.dumps(document).replace("\n", line_end)
    gap = "\n" * max(0, 2 - (len(plain) - len(plain.rstrip("\n"))))
    return text + (gap + as_toml(expectations)).replace("\n", line_end)


def _table(expectation: Expectation) -> dict[str, Any]:
    table = expectation.model_dump(mode="json", exclude_unset=True)
    pattern = table.get("message", "'")
    if "'" not in pattern and pattern.isprintable():  # In single quotes a backslash needs no second one.
        table["message"] = tomlkit.string(pattern, literal=True)
    return table
