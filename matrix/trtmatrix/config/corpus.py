"""Finds the cases: the shipped ones, and those in the working directory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from trtmatrix.config.case import Case, CaseFile, Variant
from trtmatrix.config.toml_reader import read_toml, validate
from trtmatrix.errors import InputError, suggest
from trtmatrix.files import bundled_dir


def search_path(name: str) -> list[Path]:
    """Return the folders called `name` to read, in order. What a later one holds replaces an earlier one's."""
    folders = dict.fromkeys((root / name).resolve() for root in (bundled_dir(), Path.cwd()))
    return [folder for folder in folders if folder.is_dir()]


@dataclass
class Corpus:
    cases: dict[str, Case] = field(default_factory=dict)
    #: What is wrong with each case that could not be read. The others are still usable.
    problems: dict[str, str] = field(default_factory=dict)

    @property
    def files(self) -> dict[str, CaseFile]:
        return {name: case.file for name, case in self.cases.items()}

    def select(self, globs: Sequence[str]) -> tuple[list[Variant], list[str]]:
        """Return the variants that match ``CASE`` or ``CASE/VARIANT`` globs, and the problems of matching cases."""
        wanted = [(case, variant or "*") for case, _, variant in (glob.partition("/") for glob in globs)]
        variants = [variant for case in self.cases.values() for variant in case.variants]
        chosen: set[int] = set()
        broken: set[str] = set()
        for glob, (case, form) in zip(globs, wanted, strict=True):
            found = {
                position
                for position, variant in enumerate(variants)
                if fnmatchcase(variant.case.name, case) and fnmatchcase(variant.name, form)
            }
            unreadable = {name for name in self.problems if fnmatchcase(name, case)}
            if not found and not unreadable:
                names = [f"{v.case.name}/{v.name}" for v in variants] if "/" in glob else list(self.cases)
                raise InputError(f"No case matches '{glob}'. {suggest(glob, names)}")
            chosen |= found
            broken |= unreadable
        return [variants[position] for position in sorted(chosen)], [self.problems[name] for name in sorted(broken)]


def load_case(folder: Path) -> Case:
    path = folder / "case.toml"
    case = Case(folder.name, folder, validate(CaseFile, read_toml(path), path))
    for variant in case.variants:
        model = (folder / variant.form.model).resolve()
        if not model.is_relative_to(folder.resolve()):
            raise InputError(f"{path}: model: '{variant.form.model}' lies outside the case's folder")
        if not model.is_file():
            names = [each.name for each in folder.iterdir() if each.suffix in (".py", ".onnx")]
            raise InputError(f"{path}: model: no file '{variant.form.model}'. {suggest(variant.form.model, names)}")
    return case


def load_corpus(folders: Sequence[Path] | None = None) -> Corpus:
    found = {
        folder.name: folder
        for root in (search_path("cases") if folders is None else folders)
        for folder in root.iterdir()
        if any((folder / name).is_file() for name in ("case.toml", "model.py"))
    }
    corpus = Corpus()
    for name, folder in sorted(found.items()):
        try:
            corpus.cases[name] = load_case(folder)
        except InputError as error:
            corpus.problems[name] = str(error)
    return corpus
