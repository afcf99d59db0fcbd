"""Finds the monthly tags that the catalogue does not have yet, and generates their entries."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import tomlkit

from trtmatrix.config.catalog import Catalog
from trtmatrix.config.entries import EnvironmentEntry, Exporter, Target
from trtmatrix.environments.docker.pull import NGC
from trtmatrix.environments.docker.registry import Repository
from trtmatrix.versions import release

MONTH = r"[0-9]{2}\.[0-9]{2}"

_TAG = re.compile(rf"({MONTH})-py3")


@dataclass(frozen=True)
class NewEntry:
    #: ``targets`` or ``exporters``.
    section: str
    name: str
    keys: dict[str, Any]

    def as_toml(self) -> str:
        return tomlkit.dumps({self.section: {self.name: self.keys}})


def new_entries(catalog: Catalog, since: str | None = None, mirror: str | None = None) -> Iterator[NewEntry]:
    """Yield an entry for each tag after the newest known one, or for each unknown one from the month `since` on.

    A series is the entries named PREFIXYY.MM whose image is REPOSITORY:YY.MM-py3. `mirror` replaces nvcr.io.
    """
    sections: dict[str, Mapping[str, EnvironmentEntry]] = {"targets": catalog.targets, "exporters": catalog.exporters}
    for section, entries in sections.items():
        for prefix, known in _series(entries).items():
            newest = max(known)
            repository = Repository(_repository_of(known[newest], mirror))
            for month in sorted(found[1] for found in map(_TAG.fullmatch, repository.tags()) if found):
                if (month >= since if since else month > newest) and prefix + month not in entries:
                    keys = _keys(known[newest], repository.variables(f"{month}-py3"), catalog)
                    yield NewEntry(section, prefix + month, {"image": f"{repository.name}:{month}-py3", **keys})


def _series(entries: Mapping[str, EnvironmentEntry]) -> dict[str, dict[str, EnvironmentEntry]]:
    series: dict[str, dict[str, EnvironmentEntry]] = {}
    for name, entry in entries.items():
        tag = _TAG.fullmatch((entry.image or "").rpartition(":")[2])
        if tag and name.endswith(tag[1]):
            series.setdefault(name.removesuffix(tag[1]), {})[tag[1]] = entry
    return series


def _repository_of(entry: EnvironmentEntry, mirror: str | None) -> str:
    name = (entry.image or "").rpartition(":")[0]
    return mirror.rstrip("/") + name.removeprefix(NGC) if mirror and name.startswith(f"{NGC}/") else name


def _keys(model: EnvironmentEntry, variables: Mapping[str, str], catalog: Catalog) -> dict[str, Any]:
    """Return the keys that the image's variables give, and copy the rest from `model`, the newest of its series."""
    keys: dict[str, Any] = {}
    if isinstance(model, Target):
        version = variables.get("TRT_VERSION", "").partition("+")[0]
        # Nothing is known about a new minor version, and a guess might skip a GPU that it supports.
        peers = [each for each in catalog.targets.values() if release(each.version)[:2] == release(version)[:2]]
        keys = {
            "product": model.product,
            "version": version,
            "compute_capability": peers[-1].compute_capability if peers and version else "",
            "cuda": ".".join(variables.get("CUDA_VERSION", "").split(".")[:3]),
            "driver": variables.get("CUDA_DRIVER_VERSION"),
        }
    elif isinstance(model, Exporter):
        keys = {"version": variables.get("PYTORCH_VERSION", "").partition("+")[0], "opsets": model.opsets}
    keys |= {"disk_gb": model.disk_gb, "pip": list(model.pip)}
    if not keys["version"]:
        keys["note"] = "The image does not say which version it holds."
    return {key: value for key, value in keys.items() if value}
