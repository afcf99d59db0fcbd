"""Derives an image that adds missing packages. It is tagged by its content, so it is built only once."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from trtmatrix import logs, tempfiles
from trtmatrix.environments.docker import errors
from trtmatrix.environments.docker.daemon import Daemon, error_in, follow
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError
from trtmatrix.files import bundled_dir, digest

REPOSITORY = "trtmatrix-derived"

_MARK = "trtmatrix-packages:"
#: Run in the image. It goes by folder names, since Python 3.6 has no importlib.metadata and pip may be absent.
LIST_PACKAGES = f"""
import json, os, sys
names = sys.path + [name for path in sys.path if os.path.isdir(path) for name in os.listdir(path)]
print("\\n{_MARK}", json.dumps([os.path.basename(name) for name in names if name.endswith(("-info", ".egg"))]))
"""

#: Packages that pip must not replace as dependencies: the software under test, and what it was compiled against.
_PROTECTED = re.compile(r"numpy|torch|torchvision|tensorrt.*")
_PIP_SETTINGS = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST")
_SILENT_SECONDS = 1800
_ADVICE = "Check the entry's `pip`, that the image has pip, and that this host reaches the package index."


def read_packages(output: str) -> dict[str, str] | None:
    """Return versions by package from what `LIST_PACKAGES` printed among the banners, or None if it did not run."""
    listing = re.search(rf"^{_MARK} (\[.*\])$", output, re.MULTILINE)
    if listing is None:
        return None
    found: dict[str, str] = {}
    for folder in json.loads(listing[1]):
        name, _, rest = folder.rpartition(".")[0].partition("-")
        found.setdefault(canonicalize_name(name), rest.partition("-")[0])  # The first on the path is imported.
    return found


def lacking(requirements: Iterable[str], installed: Mapping[str, str]) -> list[str]:
    """Return the requirements that the image does not meet. That includes those that only pip can check."""
    return [text for text in requirements if not _is_met(text, installed)]


def pins(wanted: Iterable[str], installed: Mapping[str, str]) -> list[str]:
    asked_for = {canonicalize_name(requirement.name) for requirement in map(_parse, wanted) if requirement}
    return [
        f"{name}=={version}"
        for name, version in sorted(installed.items())
        if _PROTECTED.fullmatch(name) and name not in asked_for and _is_version(version)
    ]


def build_context(wanted: list[str], installed: Mapping[str, str]) -> dict[str, str]:
    return {
        "Dockerfile": (bundled_dir() / "containers" / "Dockerfile").read_text(encoding="utf-8"),
        "requirements.txt": "\n".join(wanted) + "\n",
        "constraints.txt": "\n".join(pins(wanted, installed)) + "\n",
    }


def derived_tag(base: str, context: Mapping[str, str]) -> str:
    return f"{REPOSITORY}:{digest(base, context)}"


def build(
    daemon: Daemon, base: str, context: Mapping[str, str], control: RunControl, report: Callable[[str], None]
) -> None:
    """Build on the image whose id is `base`, and name the result `derived_tag`."""
    action = f"add {', '.join(context['requirements.txt'].splitlines())} to the image"
    arguments = {name: os.environ[name] for name in _PIP_SETTINGS if os.environ.get(name)} | {"BASE": base}
    output = logs.LogClipper()
    with tempfiles.scratch() as folder, daemon.trying(action, _ADVICE):
        for name, text in context.items():
            (folder / name).write_text(text, encoding="utf-8")

        def start() -> Any:
            # On the host's network, pip reaches whichever index the host's own pip does.
            return daemon.api.build(
                str(folder),
                tag=derived_tag(base, context),
                buildargs=arguments,
                network_mode="host",
                rm=True,
                forcerm=True,
                decode=True,
            )

        report(f"building, to {action}")
        for message in follow(start, control, _SILENT_SECONDS):
            output.feed(message.get("stream", "").encode())
            if problem := error_in(message):
                raise _failure(action, problem, output.text())


def _failure(action: str, problem: str, log: str) -> HostError:
    # The daemon only says which step failed. Why is in pip's output.
    reasons = re.findall(r"^ERROR: (.*)|(No module named pip)", log, re.MULTILINE)
    error = errors.diagnose(action, "".join(reasons[0]) if reasons else problem, _ADVICE)
    error.log = errors.without_key(log + problem)
    return error


def _parse(text: str) -> Requirement | None:
    try:
        return Requirement(text)
    except InvalidRequirement:
        return None


def _is_version(text: str) -> bool:
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True


def _is_met(text: str, installed: Mapping[str, str]) -> bool:
    requirement = _parse(text)
    if requirement is None or requirement.url or requirement.extras:
        return False
    version = installed.get(canonicalize_name(requirement.name))
    if version is None or not requirement.specifier:
        return version is not None
    return _is_version(version) and requirement.specifier.contains(version, prereleases=True)
