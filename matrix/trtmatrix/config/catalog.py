"""Finds the targets, exporters and run profiles, and resolves the names given on the command line."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar, get_args

from packaging.requirements import InvalidRequirement, Requirement

from trtmatrix.config.corpus import search_path
from trtmatrix.config.entries import CatalogFile, EnvironmentEntry, Exporter, HostErrorPattern, RunProfile, Target
from trtmatrix.config.toml_reader import read_toml, validate
from trtmatrix.enums import ExportMode
from trtmatrix.errors import InputError, suggest

AnyEntry = TypeVar("AnyEntry", bound=EnvironmentEntry)

_SECTIONS = ("targets", "exporters", "profiles")


@dataclass
class Catalog:
    targets: dict[str, Target] = field(default_factory=dict)
    exporters: dict[str, Exporter] = field(default_factory=dict)
    profiles: dict[str, RunProfile] = field(default_factory=dict)
    signs: list[HostErrorPattern] = field(default_factory=list)
    #: What is wrong with each entry or file that could not be read. The others are still usable.
    problems: dict[str, str] = field(default_factory=dict)

    def select_targets(self, names: Sequence[str]) -> list[Target]:
        """Resolve names, globs, ``image:REF``, ``pip:REQUIREMENT`` and ``python:PATH``."""
        return self._select(Target, self.targets, names, ("numpy",))

    def select_exporters(self, names: Sequence[str]) -> list[Exporter]:
        """Likewise. The last three forms may have a mode in front, as ``dynamo:python:PATH`` has."""
        chosen = []
        for name in names:
            mode, _, environment = name.partition(":")
            if mode not in get_args(ExportMode) or not environment:
                chosen += self._select(Exporter, self.exporters, [name], ("numpy", "onnx"))
                continue
            # Both modes of a pip requirement get onnxscript, so that they share one environment.
            extra = ("onnxscript",) if mode == "dynamo" or environment.startswith("pip:") else ()
            keys = _ad_hoc_entry(environment, ("numpy", "onnx", *extra)) | {"name": name, "mode": mode}
            chosen.append(Exporter(**keys))
        return list({exporter.name: exporter for exporter in chosen}.values())

    def profile(self, name: str) -> RunProfile:
        if name not in self.profiles:
            raise InputError(self.problems.get(name) or f"No profile '{name}'. {suggest(name, self.profiles)}")
        return self.profiles[name]

    def _select(
        self, model: type[AnyEntry], known: Mapping[str, AnyEntry], names: Sequence[str], needs: tuple[str, ...]
    ) -> list[AnyEntry]:
        chosen: dict[str, AnyEntry] = {}
        for name in names:
            if ":" in name:
                chosen[name] = model(name=name, **_ad_hoc_entry(name, needs))
            elif found := {key: entry for key, entry in known.items() if fnmatchcase(key, name)}:
                chosen |= found
            else:
                noun = model.__name__.lower()
                raise InputError(self.problems.get(name) or f"No {noun} matches '{name}'. {suggest(name, known)}")
        return list(chosen.values())

    def _add(self, section: str, name: str, table: object, path: Path) -> None:
        entries = getattr(self, section)
        try:
            entry = getattr(validate(CatalogFile, {section: {name: table}}, path), section)[name]
            entries[name] = entry if section == "profiles" else _completed(entry, name, entries, path)
        except InputError as error:
            entries.pop(name, None)
            self.problems[name] = str(error)


def _completed(entry: AnyEntry, name: str, known: Mapping[str, AnyEntry], path: Path) -> AnyEntry:
    own = {key: getattr(entry, key) for key in entry.model_fields_set} | {"name": name}
    if entry.interpreter and os.sep in entry.interpreter:  # relative to the project that holds containers/
        own["interpreter"] = os.path.abspath(path.parents[1] / os.path.expanduser(entry.interpreter))
    if entry.extends is not None and entry.extends not in known:
        raise InputError(f"{path}: {name}.extends: no earlier entry '{entry.extends}'. {suggest(entry.extends, known)}")
    return (entry if entry.extends is None else known[entry.extends]).model_copy(update=own)


def _ad_hoc_entry(name: str, needs: tuple[str, ...]) -> dict[str, Any]:
    scheme, _, value = name.partition(":")
    if scheme not in ("image", "pip", "python") or not value.strip():
        raise InputError(f"'{name}' is neither a catalogue name nor image:REF, pip:REQUIREMENT or python:PATH")
    if scheme == "image":
        return {"image": value, "pip": needs}
    if scheme == "python":
        found = shutil.which(os.path.expanduser(value))
        if found is None:
            raise InputError(f"'{name}': there is no executable file at '{value}'")
        return {"interpreter": os.path.abspath(found)}  # not resolved: a virtual environment's Python is a link
    try:
        Requirement(value)
        return {"pip": (value, *needs)}
    except InvalidRequirement:
        pass
    try:
        return {"pip": (*(str(Requirement(word)) for word in value.split()), *needs)}
    except InvalidRequirement:
        raise InputError(f"'{name}': '{value}' is not a requirement such as tensorrt==10.8.0.43") from None


def load_catalog(folders: Sequence[Path] | None = None) -> Catalog:
    catalog = Catalog()
    for folder in search_path("containers") if folders is None else folders:
        for path in sorted(folder.glob("*.toml")):
            try:
                data = read_toml(path)
                sections = {key: data.pop(key) for key in _SECTIONS if isinstance(data.get(key), dict)}
                for section, tables in sections.items():
                    for name, table in tables.items():
                        catalog._add(section, name, table, path)
                catalog.signs[:0] = validate(CatalogFile, data, path).signs
            except InputError as error:
                catalog.problems[str(path)] = str(error)
    return catalog
