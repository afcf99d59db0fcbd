"""Reads a trtexec command line of any release, as it is pasted from a bug report."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from trtmatrix.config.entries import Settings, TacticSource
from trtmatrix.config.toml_reader import validate
from trtmatrix.enums import Precision
from trtmatrix.errors import InputError
from trtmatrix.sources.check_options import CheckOptions, parse_shapes, unquoted

_RANGES = {"minShapes": "min_shapes", "optShapes": "opt_shapes", "maxShapes": "max_shapes"}
_PLUGINS = ("plugins", "staticPlugins", "dynamicPlugins")
_WITH_VALUE = {*_RANGES, *_PLUGINS, "onnx", "shapes", "loadInputs", "workspace", "memPoolSize", "tacticSources"}
_WITH_VALUE |= {"preview", "builderOptimizationLevel"}
#: They control logging, timing and files, or ask for what always happens here.
_IGNORED = re.compile(
    r"explicitBatch|verbose|saveEngine|(dump|export)\w+|iterations|warmUp|duration|avgRuns|percentile|sleepTime"
    r"|idleTime|useSpinWait|separateProfileRun|profilingVerbosity|nvtxMode|noDataTransfers|includeDataTransfers"
    r"|timingCacheFile|buildOnly|skipInference"
)
_SWITCHES = {"fp16", "bf16", "int8", "best", "noTF32", "stronglyTyped", "versionCompatible", "vc"}
_MEBIBYTES = {"": 1, "B": 2**-20, "K": 2**-10, "M": 1, "G": 2**10}
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u00a0", "''\"\" ")


@dataclass
class TrtexecCommand:
    model: Path | None = None
    plugins: list[Path] = field(default_factory=list)
    check_options: CheckOptions = field(default_factory=CheckOptions)
    #: The flags that would change a build or a run, and cannot be applied.
    refused: list[str] = field(default_factory=list)
    #: Those that do not affect a verdict.
    ignored: list[str] = field(default_factory=list)


def read_trtexec(line: str) -> TrtexecCommand:
    command = TrtexecCommand()
    check_options: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    switches = set()
    for name, value in _flags(line):
        if name in _WITH_VALUE and not value:
            raise InputError(f"--trtexec: --{name} needs a value.")
        if name in _SWITCHES:
            switches.add(name)
        elif name == "onnx":
            command.model = Path(os.path.expanduser(value))
        elif name in _PLUGINS:
            command.plugins.append(Path(os.path.expanduser(value)))
        elif name == "shapes":
            check_options["shapes"] = (parse_shapes(value, "--trtexec: --shapes"),)
        elif name in _RANGES and _RANGES[name] not in check_options:
            check_options[_RANGES[name]] = parse_shapes(value, f"--trtexec: --{name}")
        elif name == "loadInputs" and (files := _input_files(value)):
            check_options["raw_inputs"] = files
        elif _IGNORED.fullmatch(name):
            command.ignored.append(f"--{name}")
        elif not _read_setting(name, value, settings):
            command.refused.append(f"--{name}={value}" if value else f"--{name}")
    if switches & {"versionCompatible", "vc"}:
        settings["version_compatible"] = True
    precision = _precision(switches, command.refused)
    command.check_options = CheckOptions(
        **check_options, precision=precision, settings=validate(Settings, settings, "--trtexec")
    )
    return command


def _flags(line: str) -> Iterator[tuple[str, str]]:
    line = re.sub(r"[\\^`]\r?\n", " ", line.translate(_TYPOGRAPHY))
    line = re.sub(r"^\s*&&&& \w+ TensorRT\.\w+[^#]*#", "", line)  # trtexec's own echo of its command
    line = re.sub(r"(?<!\S)[\u2010-\u2015\u2212-]{1,2}(?=[A-Za-z])", "--", line)
    line = re.sub(r"\[[\d\s,]*\]", lambda sizes: re.sub(r"\s", "", sizes[0]), line)
    try:
        words = shlex.split(re.sub(r"\\(?=[\w.])", "/", line))  # A Windows path holds no escapes.
    except ValueError:
        raise InputError("--trtexec: a quotation mark is not closed.") from None
    # What comes before the program, such as `docker run --gpus all`, and after a pipe, is not trtexec's.
    starts = [
        index for index, word in enumerate(words) if re.fullmatch(r"([^=]*/)?(trtexec|tensorrt_rtx)(\.exe)?", word)
    ]
    words = words[starts[0] + 1 :] if starts else words
    flags: list[list[str]] = []
    for word in words:
        if re.match(r"[|;&]|\d?>", word):
            break
        name, _, value = word.removeprefix("--").partition("=")
        if word.startswith("--") or name in _WITH_VALUE | _SWITCHES:  # The dashes get lost in forums.
            flags.append([name, value])
        elif flags and word.strip():
            is_list = flags[-1][0] in (*_RANGES, "shapes")
            flags[-1][1] = f"{flags[-1][1]}{',' if is_list else ' '}{word}".strip(", ")
    if not flags:
        raise InputError("--trtexec: the command line has no flags. Put the whole of it in quotation marks.")
    return ((name, value) for name, value in flags)


def _precision(switches: set[str], refused: list[str]) -> Precision:
    reduced: list[Precision] = ["fp16"] if switches & {"fp16", "best"} else []
    reduced += [name for name in get_args(Precision) if name in switches - {"fp16"}]
    refused += ["--bf16 (beside --fp16)"] * (reduced[:2] == ["fp16", "bf16"])
    refused += ["--int8 (unless the graph has Q/DQ nodes)"] * ("int8" in reduced[1:])
    if "best" in switches:
        refused.append("--best (taken as --fp16)")
    if "stronglyTyped" in switches:
        refused.append("--stronglyTyped (only releases without weak typing are strongly typed)")
    return reduced[0] if reduced else "fp32" if "noTF32" in switches else "tf32"


def _input_files(value: str) -> dict[str, str]:
    """A bug report's files are often missing. Then the flag is reported as not applied."""
    files = {unquoted(name): Path(path) for name, _, path in (item.rpartition(":") for item in value.split(","))}
    with suppress(OSError):
        if all(path.is_file() for path in files.values()):
            return {name: str(path.resolve()) for name, path in files.items()}
    return {}


def _read_setting(name: str, value: str, settings: dict[str, Any]) -> bool:
    switched = {item[1:]: item[0] == "+" for item in value.split(",") if item[:1] in ("+", "-")}
    is_list = len(switched) == value.count(",") + 1
    size = re.fullmatch(r"(?:workspace:)?([0-9]{1,15}(?:\.[0-9]+)?)(?:([KMG])(?:I?B)?|(B))?", value, re.IGNORECASE)
    if name in ("workspace", "memPoolSize") and size:
        settings["workspace_mib"] = max(1, round(float(size[1]) * _MEBIBYTES[(size[2] or size[3] or "").upper()]))
    elif name == "builderOptimizationLevel" and re.fullmatch(r"[0-5]", value):
        settings["optimization_level"] = int(value)
    elif name == "tacticSources" and is_list:
        sources = {source.upper().replace("CUBLASLT", "CUBLAS_LT"): on for source, on in switched.items()}
        if not sources.keys() <= set(get_args(TacticSource)):
            return False
        settings["tactic_sources"] = sources
    elif name == "preview" and is_list:
        words = r"(?<=[a-z])(?=[A-Z0-9])"
        settings["preview_features"] = {re.sub(words, "_", feature).upper(): on for feature, on in switched.items()}
    else:
        return False
    return True
