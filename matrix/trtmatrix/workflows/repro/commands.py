"""The command lines for a bug report or for a saved engine, in the spelling of the cell's release."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from trtmatrix.config.case import Shape
from trtmatrix.config.catalog import Catalog
from trtmatrix.config.entries import Target
from trtmatrix.export.manifest import FP16_MODEL, MODEL, Export
from trtmatrix.sources.check_options import describe_shape
from trtmatrix.store.records import Observed, Result
from trtmatrix.versions import release
from trtmatrix.worker.job import LEGACY_WORKSPACE_MIB, SHAPE_TENSOR_MARK
from trtmatrix.worker.layer_precisions import trtexec_flags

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
    failed: Result,
    settings: Mapping[str, Any],
    inputs: Mapping[str, str],
    catalog: Catalog,
) -> Commands:
    observed = failed.observed
    same_product = [target, *(each for each in catalog.targets.values() if each.product == observed.product)]
    exact = [
        each for each in same_product if each is target or release(each.version)[:3] == release(observed.version)[:3]
    ]
    near = [each for each in same_product if release(each.version)[:2] == release(observed.version)[:2] and each.image]
    wheel = next((each for each in exact if each.pip and not each.image), None)
    script = [shlex.join(["pip", "install", *wheel.pip])] if wheel else []
    script += [_LIBRARY_PATH] * (wheel is not None and _api_version(observed) < (9,)) + [_SCRIPT]
    trtexec = shlex.join(_trtexec(export, target, failed, settings, inputs))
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


def parsed_model(export: Export, observed: Observed) -> Path:
    """Return the file that the release parses. Without an FP16 flag, only an FP16 graph gives an FP16 engine."""
    return (export.fp16_model if _api_version(observed) >= (11,) else None) or export.model


def build_line(
    export: Export, result: Result, settings: Mapping[str, Any], model: str, plugins: Iterable[str]
) -> list[str]:
    """Return the words of the trtexec line that builds a cell's engine. `model` names the file of `parsed_model`."""
    workload, api_version = export.workload, _api_version(result.observed)
    is_rtx = result.observed.product == "tensorrt-rtx"
    words = ["NVIDIA_TF32_OVERRIDE=0"] * bool(settings.get("true_fp32"))
    words += ["tensorrt_rtx" if is_rtx else "trtexec", f"--onnx={model}", *["--explicitBatch"] * (api_version < (8, 4))]
    ranges = _ranges(export, result)
    for index, bound in enumerate(("min", "opt", "max")):
        words += _listing(f"--{bound}Shapes", {name: describe_shape(each[index]) for name, each in ranges.items()})
    allows_tf32 = workload.precision == "tf32" and not settings.get("true_fp32")
    words += ["--noTF32"] * (not allows_tf32 and api_version >= (7, 1) and not is_rtx)
    flags = ("fp16", "int8", "bf16") if api_version >= (9,) else ("fp16", "int8")
    words += [f"--{workload.precision}"] * (workload.precision in flags and api_version < (11,))
    words += ["--computeCapabilities=75"] * (is_rtx and result.observed.compute_capability == "7.5")
    words += [f"{'--staticPlugins' if api_version >= (8, 6) else '--plugins'}={path}" for path in plugins]
    return [*words, *_settings(settings, api_version), *trtexec_flags(settings, workload.precision).values()]


def _trtexec(
    export: Export, target: Target, failed: Result, settings: Mapping[str, Any], inputs: Mapping[str, str]
) -> list[str]:
    """Return the line that also runs the first sample, from the files in a reproducer's folder."""
    observed, values = failed.observed, _shape_tensors(failed)
    model = MODEL if parsed_model(export, observed) == export.model else FP16_MODEL
    plugins = [f"./{Path(path).name}" if Path(path).is_file() else path for path in target.plugins]
    words = build_line(export, failed, settings, model, plugins)
    for sample in export.workload.samples[:1]:
        sizes = {name: values[name][1] if name in values else sample[name]["shape"] for name in _ranges(export, failed)}
        words += _listing("--shapes", {name: describe_shape(shape) for name, shape in sizes.items()})
    words += _listing("--loadInputs", {name: file for name, file in inputs.items() if name not in values})
    needs_transfers = _api_version(observed) >= (11,) and observed.product != "tensorrt-rtx"
    return [*words, *["--includeDataTransfers"] * needs_transfers, "--dumpOutput"]


def _ranges(export: Export, result: Result) -> dict[str, Sequence[Shape]]:
    """Return the min, opt and max of each input in the optimization profile."""
    workload = export.workload
    dynamic = [port["name"] for port in workload.ports if port["is_input"] and -1 in (port["shape"] or [-1])]
    given = {name: workload.profile[name] for name in dynamic if name in workload.profile}
    return {name: (each.min, each.opt, each.max) for name, each in given.items() if each.opt} | _shape_tensors(result)


def _shape_tensors(result: Result) -> dict[str, Sequence[Shape]]:
    """Return the ranges of the inputs whose values are sizes. Only TensorRT knows those inputs, so its log is read."""
    lines = (result.target_verdict or result.verdict).log.splitlines()
    found: dict[str, Sequence[Shape]] = {}
    for line in lines:
        if line.startswith(SHAPE_TENSOR_MARK):
            with suppress(ValueError):  # The log was cut there.
                found |= json.loads(line.removeprefix(SHAPE_TENSOR_MARK))
    return found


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
