"""Chooses the releases that a contribution runs on this host."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.util import find_spec

from trtmatrix.config.catalog import Catalog
from trtmatrix.config.entries import Target
from trtmatrix.environments.factory import default_options
from trtmatrix.environments.gpus import Gpu
from trtmatrix.environments.venv import VirtualEnvironment
from trtmatrix.errors import InputError
from trtmatrix.versions import in_range, release


def choose_targets(catalog: Catalog, names: Sequence[str], gpu: Gpu | None) -> list[Target]:
    """Without `names`: each release that suits the GPU and needs no Docker. Installed ones first, then the newest."""
    if names:
        targets = catalog.select_targets(names)
        if private := [target.name for target in targets if _has_private_setup(target)]:
            cause = "has plugins or settings for named layers, so its results would not describe the release"
            raise InputError(f"{private[0]} {cause}. Name a target without them.")
        return targets
    suited = [target for target in catalog.targets.values() if _suits(target, gpu) and not _has_private_setup(target)]
    suited.sort(key=lambda each: (_is_installed(each), each.product == "tensorrt", release(each.version)), reverse=True)
    has_tensorrt = gpu is not None and find_spec("tensorrt") is not None
    return [*catalog.select_targets([f"python:{sys.executable}"] * has_tensorrt), *suited]


def can_run(target: Target, gpu: Gpu | None) -> bool:
    if gpu is None:
        return target.product != "tensorrt"
    return in_range(gpu.compute_capability, target.compute_capability)


def _suits(target: Target, gpu: Gpu | None) -> bool:
    if gpu is not None and target.product == "tensorrt-rtx" and target.kind == "venv":
        # A T4 has the compute capability of an RTX 2080, but TensorRT-RTX is not made for it.
        return "RTX" in gpu.name and target.supports_officially(gpu.compute_capability)
    return target.kind != "container" and can_run(target, gpu)


def _is_installed(target: Target) -> bool:
    return target.kind == "interpreter" or VirtualEnvironment(target, default_options()).is_ready


def _has_private_setup(target: Target) -> bool:
    return bool(target.plugins or target.settings.layer_precisions or target.settings.layer_output_types)
