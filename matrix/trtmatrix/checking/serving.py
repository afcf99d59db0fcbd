"""Chooses the targets for a command that names none, without downloading gigabytes unasked."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import NamedTuple

from trtmatrix.catalog.catalog import Catalog
from trtmatrix.catalog.entries import Target
from trtmatrix.environments.gpus import find_gpus
from trtmatrix.environments.kinds import default_options
from trtmatrix.environments.venv import VirtualEnvironment
from trtmatrix.errors import HostError
from trtmatrix.versions import in_range, release


class Served(NamedTuple):
    names: list[str]
    #: Targets that suit the GPU, and are left out because each is a large download.
    absent: list[str]


def served_targets(catalog: Catalog) -> Served:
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
    return Served(names, [target.name for target in suited if target.name not in names])


def _is_at_hand(target: Target) -> bool:
    if target.kind == "venv":
        return target.product == "tensorrt-rtx" or VirtualEnvironment(target, default_options()).is_ready
    return target.kind == "interpreter"


def _pulled_images(targets: Sequence[Target]) -> set[str]:
    if not targets:
        return set()
    from trtmatrix.environments.docker.daemon import Daemon  # The Docker SDK is slow to import.

    try:
        daemon = Daemon(timeout=10)
        return {target.image for target in targets if target.image and daemon.image(target.image)}
    except HostError:
        return set()
