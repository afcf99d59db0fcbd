"""The models of a contribution: the published cases, the suites and the control cells. Never a user's own case."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from trtmatrix.config.case import Variant
from trtmatrix.config.catalog import Catalog
from trtmatrix.config.corpus import Corpus, load_case, load_corpus
from trtmatrix.config.entries import Exporter
from trtmatrix.contributions.records import model_name
from trtmatrix.enums import SWEEP, SWEEP_SAMPLE
from trtmatrix.errors import HostError, InputError, suggest
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import ModelSource
from trtmatrix.files import bundled_dir, digest, file_digest
from trtmatrix.sources.cases import CaseSource, case_sources
from trtmatrix.workflows.selection import select_models

_CASES, _GRAPH_CASES = "cases", "graph-cases"
#: In the order in which they run: the most useful first, since a time budget may end the run.
SUITES = (_GRAPH_CASES, _CASES, SWEEP_SAMPLE, "onnx", SWEEP)
DEFAULT_SUITES = (_CASES, SWEEP_SAMPLE, "onnx")
#: The run profile that supplies the exporter.
PROFILE = "local"


class ModelOptions(NamedTuple):
    """The options that choose models, as they were typed."""

    suites: Sequence[str] = ()
    globs: Sequence[str] = ()
    exporter: str | None = None


class Models(NamedTuple):
    #: Each batch is run, and then added to the file.
    batches: list[Sequence[ModelSource]]
    #: The cases of a clone that were left out, because they are new or edited there.
    unpublished: list[str]


def select(catalog: Catalog, options: ModelOptions, report: Callable[[str], None]) -> Models:
    suites, globs, exporter = options
    for suite in suites:
        if suite not in SUITES:
            raise InputError(f"There is no suite '{suite}'. {suggest(suite, SUITES)}")
    chosen = set(suites or ([_CASES] if globs else DEFAULT_SUITES))
    if globs and len(chosen) > 1:
        raise InputError("--case goes with one --suite. Run the command once for each suite, with the same --output.")
    models = Models([], [])
    if chosen & {_CASES, _GRAPH_CASES}:
        corpus, unpublished = published_corpus()
        variants = corpus.select(globs or ["*"])[0]
        sources = case_sources(variants, [_exporter(catalog, exporter)] if _CASES in chosen else [])
        if not sources:
            raise InputError("None of those cases is a bare ONNX graph. Leave out --suite to export them with PyTorch.")
        models.unpublished.extend(unpublished)
        models.batches.append([source for source in sources if not source.exporter])
        models.batches.append([source for source in sources if source.exporter])
    for suite in SUITES[2:]:
        if suite in chosen:
            models.batches.append(suite_models(catalog, suite, globs, report))
    return models


def suite_models(
    catalog: Catalog, suite: str, globs: Sequence[str], report: Callable[[str], None]
) -> Sequence[ModelSource]:
    return select_models(catalog, PROFILE, globs, (), (), suite, report=report).model_sources


def control_models() -> list[CaseSource]:
    return case_sources(load_case(Path(__file__).with_name("controls")).variants, [])


def name_of(source: ModelSource) -> str:
    return model_name(source.label.case, source.label.variant)


def definition(variant: Variant) -> str:
    """Hash a case's keys and model files. Unlike the hash of its graph, this needs no export, and so no PyTorch."""
    keys = variant.form.model_dump(mode="json", exclude_defaults=True, exclude={"description", "workaround"})
    files = sorted(path for path in variant.case.folder.iterdir() if path.suffix in (".py", ".onnx", ".npz"))
    return digest(keys, [(path.name, file_digest(path)) for path in files])


def graph_hash(export: Export) -> str:
    """Hash the graph and its weights, and the FP16 graph if there is one."""
    return digest(export.workload.graph)


def shipped_corpus() -> Corpus:
    return load_corpus([bundled_dir() / "cases"])


def published_corpus() -> tuple[Corpus, list[str]]:
    """Return the shipped cases, and the names of those that are left out.

    In a clone, `trtmatrix new` puts private cases beside the shipped ones. So git says which are published.
    """
    corpus, root = shipped_corpus(), bundled_dir()
    if not (root / ".git").exists():
        return corpus, []
    upstream = _git(root, "merge-base", "HEAD", "origin/HEAD", may_fail=True)
    base = upstream[0].strip() if upstream else "HEAD"
    published = _case_names(_git(root, "ls-tree", "-r", "-z", "--name-only", base, "--", "cases"))
    published -= _case_names(_git(root, "diff", "-z", "--name-only", "--no-renames", base, "--", "cases"))
    kept = Corpus({name: case for name, case in corpus.cases.items() if name in published})
    return kept, sorted({*corpus.cases, *corpus.problems} - kept.cases.keys())


def _case_names(paths: Sequence[str]) -> set[str]:
    return {path.split("/")[1] for path in paths}


def _git(root: Path, *arguments: str, may_fail: bool = False) -> list[str]:
    advice = "It says which cases of the clone are published. Fix git, or install trtmatrix from a fresh clone."
    try:
        done = subprocess.run(["git", "-C", root, *arguments], capture_output=True, errors="replace", check=False)
    except OSError as error:
        raise HostError(f"git cannot be started: {error.strerror}", advice=advice) from None
    if done.returncode and not may_fail:
        raise HostError(f"git failed: {done.stderr.strip().partition(chr(10))[0]}", advice=advice)
    return [] if done.returncode else [part for part in done.stdout.split("\0") if part]


def _exporter(catalog: Catalog, name: str | None) -> Exporter:
    """The PyTorch beside trtmatrix, as on Colab, saves a download of several GB."""
    has_torch = name is None and all(map(find_spec, ("torch", "torchvision")))
    names = [name] if name else [f"python:{sys.executable}"] if has_torch else catalog.profile(PROFILE).exporters[:1]
    exporters = catalog.select_exporters(names)
    if len(exporters) > 1:
        raise InputError(f"--exporter '{name}' matches {len(exporters)} exporters. A contribution uses one.")
    return exporters[0]
