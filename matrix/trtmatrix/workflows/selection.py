"""Turns command-line options into the recipes and targets to run."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, get_args

from trtmatrix.config.case import CaseFile
from trtmatrix.config.catalog import Catalog
from trtmatrix.config.corpus import Corpus
from trtmatrix.config.entries import RunProfile, Settings, Target
from trtmatrix.config.toml_reader import parse_toml, validate
from trtmatrix.enums import Frontend
from trtmatrix.environments.factory import default_options
from trtmatrix.environments.gpus import find_gpus
from trtmatrix.environments.venv import VirtualEnvironment
from trtmatrix.errors import HostError, InputError, suggest
from trtmatrix.export.service import ModelSource
from trtmatrix.sources.cases import case_sources
from trtmatrix.sources.export_folder import read_export_folder
from trtmatrix.store.records import ModelId
from trtmatrix.versions import in_range, release


@dataclass(frozen=True)
class Selection:
    model_sources: Sequence[ModelSource]
    cases: dict[str, CaseFile] = field(default_factory=dict)
    #: Mistakes in the files of cases that were asked for. The other cases run all the same.
    problems: Sequence[str] = ()


def select_cases(
    catalog: Catalog,
    corpus: Corpus,
    profile: RunProfile,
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
    model_sources = case_sources(variants, catalog.select_exporters(exporters or profile.exporters), opsets)
    return Selection(model_sources, {variant.case.name: variant.case.file for variant in variants}, problems)


def _select_suite(suite: str, cases: Sequence[str], unusable: Sequence[object]) -> Selection:
    if suite != "onnx":
        raise InputError(f"There is no suite '{suite}'. {suggest(suite, ['onnx'])}")
    if unusable:
        raise InputError("The suite's files are fixed, so --exporter and --opset do not apply to it.")
    from trtmatrix.sources.onnx_suite.source import suite_sources

    return Selection(_matching(suite_sources(), cases))


def select_exports(folder: Path, cases: Sequence[str], exporters: Sequence[str], opsets: Sequence[int]) -> Selection:
    exports, carried = read_export_folder(folder)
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


def _matching(model_sources: Sequence[ModelSource], globs: Sequence[str]) -> Sequence[ModelSource]:
    spellings = [_spellings(model_source.label) for model_source in model_sources] if globs else []
    chosen: set[int] = set()
    for glob in globs:
        found = {number for number, names in enumerate(spellings) if any(fnmatchcase(name, glob) for name in names)}
        if not found:
            raise InputError(f"No case matches '{glob}'. {suggest(glob, {names[0] for names in spellings})}")
        chosen |= found
    return [model_sources[number] for number in sorted(chosen)] if globs else model_sources


def _spellings(label: ModelId) -> list[str]:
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


class DefaultTargets(NamedTuple):
    names: list[str]
    #: Targets that suit the GPU, and are left out because each is a large download.
    absent: list[str]


def default_targets(catalog: Catalog) -> DefaultTargets:
    """Take TensorRT-RTX, which is small, and each TensorRT that is here already. With none here, take the newest."""
    gpus = find_gpus()[0]
    suited = [
        target
        for target in catalog.targets.values()
        if any(in_range(gpu.compute_capability, target.compute_capability) for gpu in gpus)
        or (not gpus and target.product != "tensorrt" and target.kind != "container")
    ]
    pulled = _pulled_images([target for target in suited if target.kind == "container"])
    chosen = [target for target in suited if target.image in pulled or _is_at_hand(target)]
    names = [target.name for target in chosen]
    if gpus and find_spec("tensorrt"):  # As on a Jetson, where it comes with the system.
        names.append(f"python:{sys.executable}")
    elif gpus and all(target.product == "tensorrt-rtx" for target in chosen):
        wheels = [target for target in suited if target.product == "tensorrt" and target.kind == "venv"]
        names += [target.name for target in sorted(wheels, key=lambda target: release(target.version))[-1:]]
    return DefaultTargets(names, [target.name for target in suited if target.name not in names])


def _is_at_hand(target: Target) -> bool:
    if target.kind == "venv":
        return target.product == "tensorrt-rtx" or VirtualEnvironment(target, default_options()).is_ready
    return target.kind == "interpreter"


def _pulled_images(targets: Sequence[Target]) -> set[str]:
    if not targets:
        return set()
    from trtmatrix.environments.docker.daemon import Daemon

    try:
        daemon = Daemon(timeout=10)
        return {target.image for target in targets if target.image and daemon.image(target.image)}
    except HostError:
        return set()
