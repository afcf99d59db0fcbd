"""The releases that a visitor can choose, their other names, and what is known of one that was not measured."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from trtmatrix.config.case import CaseFile, Expectation
from trtmatrix.config.catalog import Catalog
from trtmatrix.enums import DEFAULT_VARIANT
from trtmatrix.versions import in_range, release

_NGC = re.compile(r"nvcr\.io/nvidia/tensorrt:(\d\d\.\d\d)")
_NGC_SOURCE = "https://docs.nvidia.com/deeplearning/frameworks/container-release-notes/"


class ReleaseId(NamedTuple):
    """Builds of one patch release count as the same."""

    product: str
    numbers: tuple[int, ...]

    @property
    def version(self) -> str:
        return ".".join(map(str, self.numbers))

    @property
    def key(self) -> str:
        """Its name in addresses, such as ``tensorrt-10.8.0``."""
        return f"{self.product}-{self.version}"


def release_id(product: str | None, version: str) -> ReleaseId | None:
    numbers = release(version)
    return ReleaseId(product, (*numbers, 0, 0)[:3]) if product and numbers else None


class Pairing(NamedTuple):
    """A release of another product, and the release of TensorRT that it comes with."""

    family: str
    version: str
    #: As documented. It may name only the minor release, and `release` is then its newest known patch release.
    tensorrt: str
    release: ReleaseId
    source: str

    @property
    def key(self) -> str:
        return f"{self.family.lower().replace(' ', '-')}-{self.version}"


class ReleaseChoices(NamedTuple):
    releases: list[ReleaseId]
    pairings: list[Pairing]
    #: The release of each catalogued target, by the target's name.
    targets: dict[str, ReleaseId]

    def including(self, more: Iterable[ReleaseId | None]) -> ReleaseChoices:
        return self._replace(releases=sorted({*self.releases, *filter(None, more)}))


def release_choices(catalog: Catalog) -> ReleaseChoices:
    targets, pairings = dict[str, ReleaseId](), []
    for target in catalog.targets.values():
        if found := release_id(target.product, target.version):
            targets[target.name] = found
            if tag := _NGC.match(target.image or ""):
                pairings.append(Pairing("NGC", tag[1], found.version, found, _NGC_SOURCE))
    releases = set(targets.values())
    families = tomllib.loads(Path(__file__).with_name("pairings.toml").read_text(encoding="utf-8"))
    for family, table in families.items():
        for version, tensorrt in table["tensorrt"].items():
            fitting = (each for each in releases if each.product == "tensorrt" and in_range(each.version, tensorrt))
            if found := max(fitting, default=release_id("tensorrt", tensorrt)):
                pairings.append(Pairing(family, version, tensorrt, found, table["source"]))
    unique = {each.key: each for each in pairings}
    return ReleaseChoices([], list(unique.values()), targets).including(
        [*releases, *(each.release for each in pairings)]
    )


class ExpectedFailure(NamedTuple):
    """An expectation whose range includes a release. It was reported, or measured on some release in the range."""

    case: str
    file: CaseFile
    expectation: Expectation
    variants: list[str]

    @property
    def link(self) -> str | None:
        return self.expectation.link or next(iter(self.file.links), None)


def expected_failures(chosen: ReleaseId, files: Mapping[str, CaseFile]) -> Iterator[ExpectedFailure]:
    for name, file in sorted(files.items()):
        for each in file.own_failures:
            if each.product == chosen.product and _includes(each.versions, chosen):
                names = (DEFAULT_VARIANT, *file.variants)
                covered = [variant for variant in names if any(fnmatchcase(variant, glob) for glob in each.variants)]
                yield ExpectedFailure(name, file, each, covered)


def _includes(versions: str, chosen: ReleaseId) -> bool:
    """A range may name builds, as ``8.6.1.6`` does. It includes the release if it includes one of its builds."""
    builds = (f"{chosen.version}.{number}" for number in ("0", *re.findall(r"(?:\d+\.){3}(\d+)", versions)))
    return any(in_range(build, versions) for build in builds)
