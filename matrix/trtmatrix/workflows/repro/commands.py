"""The command lines for a bug report, in the spelling of the release that failed."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from trtmatrix.config.catalog import Catalog
from trtmatrix.config.entries import Target
from trtmatrix.export.manifest import FP16_MODEL, MODEL, Export
from trtmatrix.sources.check_options import describe_shape
from trtmatrix.store.records import Observed
from trtmatrix.versions import release
from trtmatrix.worker.building import LEGACY_WORKSPACE_MIB

_DOCKER = 'docker run --rm {gpus}-v "$PWD":/repro -w /repro {image} {command}'
_SCRIPT = "python3 repro.py"
#: TensorRT 8 from PyPI does not find the CUDA libraries that come with it.
_LIBRARY_PATH = (
    "export LD_LIBRARY_PATH=$(python3 -c 'import glob, site; "
    'print(":".join(glob.glob(site.getsitepackages()[0] + "/nvidia/*/lib")))\'):$LD_LIBRARY_PATH'
)


class Commands(NamedTuple):
    #: In a Python that has, or is given, the release.
    script: list[str]
    #: Empty if neither an image nor a package of the release is known.
    docker: str
    trtexec: str
    #: Set if the image holds another build than the one that failed.
    caveat: str = ""


def narrows_integers(observed: Observed) -> bool:
    return _api_version(observed) < (9,)


def commands(
    export: Export,
    target: Target,
    observed: Observed,
    settings: Mapping[str, Any],
    inputs: Mapping[str, str],
    catalog: Catalog,
) -> Commands:
    same_product = [target, *(each for each in catalog.targets.values() if each.product == observed.product)]
    exact = [
        each for each in same_product if each is target or release(each.version)[:3] == release(observed.version)[:3]
    ]
    near = [each for each in same_product if release(each.version)[:2] == release(observed.version)[:2] and each.image]
    wheel = next((each for each in exact if each.pip and not each.image), None)
    script = [shlex.join(["pip", "install", *wheel.pip])] if wheel else []
    script += [_LIBRARY_PATH] * (wheel is not None and _api_version(observed) < (9,)) + [_SCRIPT]
    trtexec = shlex.join(_trtexec(export, target, observed, settings, inputs))
    docker = _DOCKER.replace("{gpus}", "--gpus all " if observed.gpu else "")
    if image := next((each.image for each in exact if each.image), None):
        return Commands(script, docker.format(image=shlex.quote(image), command=_SCRIPT), trtexec)
    if wheel:
        python = ".".join(map(str, release(observed.versions.get("python", "3.10"))[:2]))
        command = shlex.join(["sh", "-c", " && ".join(script)])
        return Commands(script, docker.format(image=f"python:{python}", command=command), trtexec)
    if near:
        caveat = f"That image holds {near[-1].version}, the nearest release to {observed.version} that has one."
        return Commands(script, docker.format(image=near[-1].image, command=_SCRIPT), trtexec, caveat)
    return Commands(script, "", trtexec)


def _api_version(observed: Observed) -> tuple[int, ...]:
    """TensorRT-RTX is numbered 1.x, and takes the flags of the strongly typed releases."""
    return (11,) if observed.product == "tensorrt-rtx" else release(observed.version)


def _trtexec(
    export: Export, target: Target, observed: Observed, settings: Mapping[str, Any], inputs: Mapping[str, str]
) -> list[str]:
    workload, api_version, is_rtx = export.workload, _api_version(observed), observed.product == "tensorrt-rtx"
    model = FP16_MODEL if api_version >= (11,) and export.fp16_model not in (None, export.model) else MODEL
    words = ["NVIDIA_TF32_OVERRIDE=0"] * bool(settings.get("true_fp32"))
    words += ["tensorrt_rtx" if is_rtx else "trtexec", f"--onnx={model}", *["--explicitBatch"] * (api_version < (8, 4))]
    dynamic = [port["name"] for port in workload.ports if port["is_input"] and -1 in (port["shape"] or [-1])]
    dynamic = [name for name in dynamic if name in workload.profile and workload.profile[name].opt]
    for bound in ("min", "opt", "max"):
        sizes = {name: describe_shape(getattr(workload.profile[name], bound)) for name in dynamic}
        words += _listing(f"--{bound}Shapes", sizes)
    for sample in workload.samples[:1]:
        words += _listing("--shapes", {name: describe_shape(sample[name]["shape"]) for name in dynamic})
    words += _listing("--loadInputs", inputs)
    words += ["--noTF32"] * (workload.precision != "tf32" and api_version >= (7, 1) and not is_rtx)
    words += [f"--{workload.precision}"] * (workload.precision in ("fp16", "bf16", "int8") and api_version < (11,))
    option = "--staticPlugins" if api_version >= (8, 6) else "--plugins"
    words += [
        f"{option}=./{Path(path).name}" if Path(path).is_file() else f"{option}={path}" for path in target.plugins
    ]
    words += _settings(settings, api_version)
    return [*words, *["--includeDataTransfers"] * (api_version >= (11,) and not is_rtx), "--dumpOutput"]


def _settings(settings: Mapping[str, Any], api_version: tuple[int, ...]) -> Iterable[str]:
    if api_version < (8, 4):
        yield f"--workspace={settings.get('workspace_mib', LEGACY_WORKSPACE_MIB)}"
    elif "workspace_mib" in settings:
        yield f"--memPoolSize=workspace:{settings['workspace_mib']}"
    if "optimization_level" in settings:
        yield f"--builderOptimizationLevel={settings['optimization_level']}"
    if settings.get("version_compatible"):
        yield "--versionCompatible"
    if sources := settings.get("tactic_sources"):
        yield "--tacticSources=" + ",".join("-+"[on] + name for name, on in sources.items())
    if features := settings.get("preview_features"):
        yield "--preview=" + ",".join("-+"[on] + _camel_case(name) for name, on in features.items())


def _camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name.lower())


def _listing(option: str, values: Mapping[str, str]) -> list[str]:
    items = [f"'{name}':{value}" if ":" in name else f"{name}:{value}" for name, value in values.items()]
    return [f"{option}={','.join(items)}"] if items else []
