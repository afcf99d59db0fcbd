"""Turns the user's options into the model sources and targets of a run."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, get_args

from trtmatrix.config.case import CaseFile
from trtmatrix.config.catalog import Catalog
from trtmatrix.config.corpus import load_corpus
from trtmatrix.config.entries import Settings, Target
from trtmatrix.config.toml_reader import parse_toml, validate
from trtmatrix.enums import SWEEP, SWEEP_SAMPLE, Frontend
from trtmatrix.environments.factory import default_options
from trtmatrix.environments.gpus import find_gpus
from trtmatrix.environments.venv import VirtualEnvironment
from trtmatrix.errors import HostError, InputError, suggest
from trtmatrix.export.service import ModelSource
from trtmatrix.sources.cases import case_sources
from trtmatrix.sources.export_folder import read_export_folder
from trtmatrix.store.records import ModelId
from trtmatrix.versions import in_range, release

_SUITES = ("onnx", SWEEP, SWEEP_SAMPLE)


@dataclass(frozen=True)
class Selection:
    #: The name of the run profile.
    profile: str
    model_sources: Sequence[ModelSource]
    cases: dict[str, CaseFile] = field(default_factory=dict)
    #: Mistakes in the files of the chosen cases. The other cases still run.
    problems: Sequence[str] = ()


def select_models(
    catalog: Catalog,
    profile: str,
    cases: Sequence[str],
    exporters: Sequence[str],
    opsets: Sequence[int],
    suite: str | None = None,
    export_folder: Path | None = None,
    report: Callable[[str], None] = lambda text: None,
) -> Selection:
    """Choose cases, the tests of a suite, or the exports in a folder. `report` is told of a step that takes long."""
    defaults = catalog.profile(profile)
    if export_folder is not None and suite is not None:
        raise InputError("--from runs whatever was exported, so --suite does not go with it.")
    if export_folder is not None:
        return Selection(profile, *_select_exports(export_folder, cases, exporters, opsets))
    if suite is not None:
        return Selection(profile, _select_suite(suite, cases, [*exporters, *opsets], report))
    variants, problems = load_corpus().select(cases or defaults.cases)
    if not variants:
        raise InputError("\n".join(problems))
    sources = case_sources(variants, catalog.select_exporters(exporters or defaults.exporters), opsets)
    return Selection(profile, sources, {variant.case.name: variant.case.file for variant in variants}, problems)


def _select_suite(
    suite: str, cases: Sequence[str], unusable: Sequence[object], report: Callable[[str], None]
) -> Sequence[ModelSource]:
    if suite not in _SUITES:
        raise InputError(f"There is no suite '{suite}'. {suggest(suite, _SUITES)}")
    if unusable:
        raise InputError("The suite's files are fixed, so --exporter and --opset do not apply to it.")
    from trtmatrix.sources.generated.source import sweep_sources
    from trtmatrix.sources.onnx_suite.source import suite_sources

    return _matching(suite_sources(report) if suite == "onnx" else sweep_sources(sample=suite != SWEEP), cases)


def _select_exports(
    folder: Path, cases: Sequence[str], exporters: Sequence[str], opsets: Sequence[int]
) -> tuple[Sequence[ModelSource], dict[str, CaseFile]]:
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
    return chosen, dict(carried)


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
    extra = parse_settings(settings)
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


@dataclass(frozen=True)
class TargetOptions:
    """The options that choose targets, as they were typed."""

    names: Sequence[str] | None = None
    frontends: Sequence[str] | None = None
    #: Each as ``KEY=VALUE``.
    settings: Sequence[str] | None = None
    plugins: Sequence[Path] | None = None

    def select(self, catalog: Catalog, default_names: Sequence[str]) -> list[Target]:
        names = self.names or default_names
        return select_targets(catalog, names, self.frontends or (), self.settings or (), self.plugins or ())


def parse_settings(settings: Sequence[str]) -> Settings:
    """Read the values of the ``--setting`` options."""
    return validate(Settings, parse_toml("\n".join(settings), "--setting"), "--setting")


def parse_size(text: str | None) -> int | None:
    """Return the bytes of a ``--memory`` option, if there is one."""
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([MGT])(?:I?B)?", text.strip().upper())
    size = int(float(match[1]) * 1024 ** (2 + "MGT".index(match[2]))) if match else 0
    if size < 1 << 20:
        raise InputError(f"--memory '{text}' is not a size such as 512M or 16G")
    return size


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text.strip())
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard '{text}' is not I/N with I from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])


class DefaultTargets(NamedTuple):
    names: list[str]
    #: Targets that suit the GPU, and are left out because each is a large download.
    left_out: list[str]


def default_targets(catalog: Catalog) -> DefaultTargets:
    """Choose TensorRT-RTX, which is small, and each installed TensorRT. If none is installed, choose the newest."""
    gpus = find_gpus()[0]
    suited = [
        target
        for target in catalog.targets.values()
        if any(in_range(gpu.compute_capability, target.compute_capability) for gpu in gpus)
        or (not gpus and target.product != "tensorrt" and target.kind != "container")
    ]
    pulled = _pulled_images([target for target in suited if target.kind == "container"])
    chosen = [target for target in suited if target.image in pulled or _needs_no_large_download(target)]
    names = [target.name for target in chosen]
    if gpus and find_spec("tensorrt"):  # As on a Jetson, where it comes with the system.
        names.append(f"python:{sys.executable}")
    elif gpus and all(target.product == "tensorrt-rtx" for target in chosen):
        wheels = [target for target in suited if target.product == "tensorrt" and target.kind == "venv"]
        names += [target.name for target in sorted(wheels, key=lambda target: release(target.version))[-1:]]
    return DefaultTargets(names, [target.name for target in suited if target.name not in names])


def _needs_no_large_download(target: Target) -> bool:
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
