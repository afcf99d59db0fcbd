"""Turns command-line options into the recipes and targets to run."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import get_args

from trtmatrix.catalog.case import CaseFile
from trtmatrix.catalog.catalog import Catalog
from trtmatrix.catalog.corpus import Corpus
from trtmatrix.catalog.entries import Profile, Target
from trtmatrix.catalog.reading import parse_toml, validate
from trtmatrix.catalog.settings import Settings
from trtmatrix.errors import InputError, suggest
from trtmatrix.exporting.portable import read_portable
from trtmatrix.exporting.recipes import plan_recipes
from trtmatrix.exporting.studio import Recipe
from trtmatrix.store.records import Label
from trtmatrix.vocabulary import Frontend


@dataclass(frozen=True)
class Selection:
    recipes: Sequence[Recipe]
    cases: dict[str, CaseFile] = field(default_factory=dict)
    #: Mistakes in the files of cases that were asked for. The other cases run all the same.
    problems: Sequence[str] = ()


def select_recipes(
    catalog: Catalog,
    corpus: Corpus,
    profile: Profile,
    cases: Sequence[str],
    exporters: Sequence[str],
    opsets: Sequence[int],
    suite: str | None,
) -> Selection:
    if suite is not None:
        return _select_suite(suite, cases, [*exporters, *opsets])
    variants, problems = corpus.select(cases or profile.cases)
    if not variants:
        raise InputError("\n".join(problems))
    recipes = plan_recipes(variants, catalog.select_exporters(exporters or profile.exporters), opsets)
    return Selection(recipes, {variant.case.name: variant.case.file for variant in variants}, problems)


def _select_suite(suite: str, cases: Sequence[str], unusable: Sequence[object]) -> Selection:
    if suite != "onnx":
        raise InputError(f"There is no suite '{suite}'. {suggest(suite, ['onnx'])}")
    if unusable:
        raise InputError("The suite's files are fixed, so --exporter and --opset do not apply to it.")
    from trtmatrix.exporting.suite.recipes import suite_recipes

    return Selection(_matching(suite_recipes(), cases))


def select_portable(folder: Path, cases: Sequence[str], exporters: Sequence[str], opsets: Sequence[int]) -> Selection:
    exports, carried = read_portable(folder)
    present = {export.label.exporter for export in exports if export.label.exporter}
    for glob in exporters if present else ():
        if not any(fnmatchcase(name, glob) for name in present):
            raise InputError(f"No export in {folder} is by '{glob}'. {suggest(glob, present)}")
    chosen = [
        export
        for export in _matching(exports, cases)
        if (not opsets or export.label.opset in opsets)
        and (
            not exporters or not export.label.exporter or any(fnmatchcase(export.label.exporter, e) for e in exporters)
        )
    ]
    if not chosen:
        raise InputError(f"None of the exports in {folder} has that exporter and opset.")
    return Selection(chosen, dict(carried))


def _matching(recipes: Sequence[Recipe], globs: Sequence[str]) -> Sequence[Recipe]:
    spellings = [_spellings(recipe.label) for recipe in recipes] if globs else []
    chosen: set[int] = set()
    for glob in globs:
        found = {number for number, names in enumerate(spellings) if any(fnmatchcase(name, glob) for name in names)}
        if not found:
            raise InputError(f"No case matches '{glob}'. {suggest(glob, {names[0] for names in spellings})}")
        chosen |= found
    return [recipes[number] for number in sorted(chosen)] if globs else recipes


def _spellings(label: Label) -> list[str]:
    """A suite's test goes with or without the suite's name, and any case with or without its variant."""
    names = dict.fromkeys([label.case.rpartition("/")[2], label.case])
    return [*names, *(f"{name}/{label.variant}" for name in names)]


def select_targets(
    catalog: Catalog,
    names: Sequence[str],
    frontends: Sequence[str] = (),
    settings: Sequence[str] = (),
    plugins: Sequence[Path] = (),
) -> list[Target]:
    """Return the named targets, once for each front end, with the settings and plugins added."""
    for frontend in frontends:
        if frontend not in get_args(Frontend):
            raise InputError(f"There is no front end '{frontend}'. {suggest(frontend, get_args(Frontend))}")
    for plugin in plugins:
        if not plugin.is_file():
            raise InputError(f"--plugins: there is no file {plugin}")
    extra = validate(Settings, parse_toml("\n".join(settings), "--setting"), "--setting")
    targets = [
        target.model_copy(
            update={
                "frontend": frontend,
                "settings": target.settings.overlaid(extra),
                "plugins": (*target.plugins, *(str(plugin.resolve()) for plugin in plugins)),
            }
        )
        for target in catalog.select_targets(names)
        for frontend in frontends or [target.frontend]
    ]
    return list({target.column: target for target in targets}.values())


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text.strip())
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard '{text}' is not I/N with I from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])
