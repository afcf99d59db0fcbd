"""The workflows of `list` and `doctor`: what the catalogue holds, and what of it this host can run."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from trtmatrix.config.catalog import Catalog, load_catalog
from trtmatrix.config.corpus import Corpus, load_corpus
from trtmatrix.config.entries import EnvironmentEntry
from trtmatrix.config.toml_reader import read_toml, text_encoding
from trtmatrix.enums import Stage
from trtmatrix.environments.doctor import Diagnostic, can_run_profile, check_environment, examine_host
from trtmatrix.errors import InputError, suggest
from trtmatrix.versions import check_range, in_range, release

#: A case, a catalogue entry or a rewrite rule, as ``list --json`` writes it.
EntryJson = dict[str, Any]


class ListResult(NamedTuple):
    #: By kind: cases, targets, exporters and profiles, or else rules.
    entries: dict[str, list[EntryJson]]
    #: Mistakes in the files of entries that were left out.
    problems: list[str]
    #: If no target has the TensorRT release that was asked for, the nearest releases. Otherwise None.
    nearest: list[str] | None


def list_entries(kind: str | None, glob: str, tensorrt: str | None, torch: str | None) -> ListResult:
    catalog, corpus = load_catalog(), load_corpus()
    rows = _rows(catalog, corpus)
    if kind is not None and kind not in rows:  # Loading the rules takes a second, so they are listed only by name.
        rows["rules"] = _rule_rows()
    entries = _select(rows, kind, glob, tensorrt, torch)
    nearest = _nearest(catalog, tensorrt) if tensorrt and not entries.get("targets") else None
    return ListResult(entries, [*corpus.problems.values(), *catalog.problems.values()], nearest)


class NewEntries(NamedTuple):
    names: list[str]
    #: The entries as TOML, after what the output file holds already.
    text: str


def find_new_entries(since: str | None, mirror: str | None, output: Path | None) -> NewEntries:
    """Return catalogue entries for the registry's tags that neither the catalogue nor the file `output` has."""
    from trtmatrix.environments.docker.ngc_tags import MONTH, new_entries

    if since is not None and not re.fullmatch(MONTH, since):
        raise InputError(f"--since: '{since}' is not a month such as 25.06")
    # The file may be outside the catalogue's folders, and a name that is written twice would break it.
    data, written = (output.read_bytes(), read_toml(output)) if output and output.is_file() else (b"", {})
    found = new_entries(load_catalog(), since, mirror)
    entries = [each for each in found if each.name not in written.get(each.section, ())]
    existing = data.decode(text_encoding(data)).rstrip() + "\n\n" if data else ""
    return NewEntries([each.name for each in entries], existing + "\n".join(each.as_toml() for each in entries))


class DoctorResult(NamedTuple):
    host: Sequence[Diagnostic]
    exporters: Sequence[Diagnostic]
    targets: Sequence[Diagnostic]
    #: The stage that the run profile requires, and whether this host can reach it. None and True without a profile.
    required_stage: Stage | None
    can_run: bool


def doctor(profile_name: str | None) -> DoctorResult:
    catalog = load_catalog()
    profile = None if profile_name is None else catalog.profile(profile_name)
    target_entries = catalog.select_targets(profile.targets if profile else ["*"])
    exporter_entries = catalog.select_exporters(profile.exporters if profile else ["*"])
    host, diagnostics = examine_host()
    problems = [*catalog.problems.values(), *load_corpus().problems.values()]
    diagnostics = [*diagnostics, *(Diagnostic("Files", "warning", problem) for problem in problems)]
    exporters = [check_environment(entry, host) for entry in exporter_entries]
    targets = [check_environment(entry, host) for entry in target_entries]
    if profile is None:
        return DoctorResult(diagnostics, exporters, targets, None, True)
    can_run = can_run_profile(profile, host, exporters, targets)
    return DoctorResult(diagnostics, exporters, targets, profile.require, can_run)


def _rows(catalog: Catalog, corpus: Corpus) -> dict[str, list[EntryJson]]:
    return {
        "cases": [
            {"name": name, "variants": list(case.file.variants)}
            | case.file.model_dump(mode="json", include={"title", "kind", "control", "links"})
            for name, case in corpus.cases.items()
        ],
        "targets": sorted(map(_environment_row, catalog.targets.values()), key=_by_release),
        "exporters": sorted(map(_environment_row, catalog.exporters.values()), key=_by_release),
        "profiles": [{"name": name} | profile.model_dump(mode="json") for name, profile in catalog.profiles.items()],
    }


def _rule_rows() -> list[EntryJson]:
    from trtmatrix.graph.rewrites.catalog import all_rules

    return [
        {"name": name, "kind": rule.needs, "operators": list(rule.operators), "description": rule.description}
        for name, rule in all_rules().items()
    ]


def _environment_row(entry: EnvironmentEntry) -> EntryJson:
    source = entry.interpreter or entry.image or entry.pip[0]
    return entry.model_dump(mode="json", exclude={"signs", "env", "extends"}) | {"kind": entry.kind, "source": source}


def _by_release(row: EntryJson) -> tuple[object, ...]:
    return row.get("product") or "", release(row["version"]), row["name"]


def _select(
    rows: dict[str, list[EntryJson]], kind: str | None, glob: str, tensorrt: str | None, torch: str | None
) -> dict[str, list[EntryJson]]:
    if kind is not None and kind not in rows:
        raise InputError(f"There is no list of '{kind}'. {suggest(kind, rows)}")
    ranges = {name: text for name, text in (("targets", tensorrt), ("exporters", torch)) if text is not None}
    if kind is not None and set(ranges) - {kind}:
        raise InputError("--tensorrt chooses among targets, and --torch among exporters.")
    for name, text in ranges.items():
        try:
            check_range(text)
        except ValueError as error:
            raise InputError(str(error)) from None
        # TensorRT-RTX has numbers of its own.
        rows[name] = [
            row for row in rows[name] if row.get("product") != "tensorrt-rtx" and in_range(row["version"], text)
        ]
    chosen = [kind] if kind else list(ranges or rows)
    return {name: [row for row in rows[name] if fnmatchcase(row["name"], glob)] for name in chosen}


def _nearest(catalog: Catalog, wanted: str) -> list[str]:
    goal = release(wanted.lstrip("<>=! "))
    known = sorted(
        (release(target.version), f"{target.version} in {name}")
        for name, target in catalog.targets.items()
        if target.version and target.product != "tensorrt-rtx"
    )
    older = [text for number, text in known if number < goal]
    newer = [text for number, text in known if number > goal]
    return older[-1:] + newer[:1]
