"""Reads a trtexec command line of any release, as it is pasted from a bug report."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from trtmatrix.config.entries import LayerType, PrecisionConstraints, Settings, TacticSource
from trtmatrix.config.toml_reader import validate
from trtmatrix.enums import Precision
from trtmatrix.errors import InputError
from trtmatrix.sources.check_options import CheckOptions, parse_shapes, unquoted
from trtmatrix.sources.pasted_command import DASH, split_command
from trtmatrix.worker.job import TF32_VARIABLE
from trtmatrix.worker.layer_precisions import LAYER_FLAGS

_RANGES = {"minShapes": "min_shapes", "optShapes": "opt_shapes", "maxShapes": "max_shapes"}
_PLUGINS = ("plugins", "staticPlugins", "dynamicPlugins")
_LAYER_SETTINGS = {flag.removeprefix("--"): key for key, flag in LAYER_FLAGS.items()}
#: Their values are lists, with commas.
_LISTS = {*_RANGES, *_LAYER_SETTINGS, "shapes", "loadInputs", "memPoolSize", "tacticSources", "preview"}
_WITH_VALUE = {*_LISTS, *_PLUGINS, "onnx", "workspace", "builderOptimizationLevel", "precisionConstraints"}
#: They control logging, timing and files, or ask for what always happens here.
_IGNORED = re.compile(
    r"explicitBatch|verbose|saveEngine|(dump|export)\w+|iterations|warmUp|duration|avgRuns|percentile|sleepTime"
    r"|idleTime|useSpinWait|separateProfileRun|profilingVerbosity|nvtxMode|noDataTransfers|includeDataTransfers"
    r"|timingCacheFile|buildOnly|skipInference"
)
_PRECISION_SWITCHES = ("fp16", "bf16", "int8", "best", "noTF32")
_SWITCHES = {*_PRECISION_SWITCHES, "stronglyTyped", "versionCompatible", "vc"}
_KNOWN = _WITH_VALUE | _SWITCHES
_MEBIBYTES = {"": 1, "B": 2**-20, "K": 2**-10, "M": 1, "G": 2**10}
#: Environment variables that change what trtexec does, and the option that does the same here.
_VARIABLES = {TF32_VARIABLE: "--setting true_fp32=true", "LD_PRELOAD": "--plugins"}


@dataclass
class TrtexecCommand:
    model: Path | None = None
    plugins: list[Path] = field(default_factory=list)
    check_options: CheckOptions = field(default_factory=CheckOptions)
    #: The flags that would change a build or a run and cannot be applied, and words that belong to no flag.
    refused: list[str] = field(default_factory=list)
    #: The flags that do not affect a verdict.
    ignored: list[str] = field(default_factory=list)
    #: The text around the command, such as `sudo`, a pipe or a comment.
    other_text: list[str] = field(default_factory=list)
    #: The flags that set each field of `check_options`.
    flags_of: dict[str, str] = field(default_factory=dict)

    def notices(self, paths: Sequence[Path], used: CheckOptions) -> Iterator[tuple[str, bool]]:
        """Yield a sentence for each kind of word that has no effect, and whether it is a warning.

        `paths` and `used` are the files and the options that are checked in the end.
        """
        replaced = [
            flags for key, flags in self.flags_of.items() if getattr(used, key) != getattr(self.check_options, key)
        ]
        if paths and self.model and os.path.abspath(self.model) not in map(os.path.abspath, paths):
            replaced.insert(0, f"--onnx={self.model}")
        for heading, words, is_warning in (
            ("Not applied", self.refused, True),
            ("Ignored, since no verdict depends on them", self.ignored, False),
            ("Ignored, since they are not trtexec's arguments", self.other_text, False),
            ("Replaced by your other arguments", replaced, False),
        ):
            if words:
                yield f"{heading}: {', '.join(words)}", is_warning


@dataclass
class _Flag:
    name: str
    value: str
    #: Whether the value is a word of its own, which may not be meant as a value.
    is_detached: bool = False

    def __str__(self) -> str:
        return f"--{self.name}{' ' if self.is_detached else '='}{self.value}" if self.value else f"--{self.name}"


def read_trtexec(line: str) -> TrtexecCommand:
    """Every word of the line is applied, or is in one of the lists that `TrtexecCommand.notices` prints."""
    pasted = split_command(line, _KNOWN)
    flags, strays = _flags(pasted.arguments)
    command = TrtexecCommand(other_text=pasted.other_text)
    check_options: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    switches = set()
    for flag in _without_repeats(flags, command.refused):
        name, value = flag.name, flag.value
        if name in _SWITCHES:
            switches.add(name)
            command.refused += [f"the value of {flag} (trtexec takes it as --{name})"] * bool(value)
        elif name == "onnx":
            command.model = Path(os.path.expanduser(value))
        elif name in _PLUGINS:
            command.plugins.append(Path(os.path.expanduser(value)))
        elif name == "shapes" or name in _RANGES:
            key, shapes = _RANGES.get(name, name), parse_shapes(value, f"--trtexec: --{name}")
            check_options[key], command.flags_of[key] = (shapes,) if name == "shapes" else shapes, f"--{name}"
        elif name == "loadInputs" and (files := _input_files(value)):
            check_options["raw_inputs"] = files
        elif _IGNORED.fullmatch(name):  # A value with dashes may hide a flag that has lost its space.
            command.ignored.append(str(flag) if flag.is_detached or "--" in value else f"--{name}")
        elif not _read_setting(name, value, settings):
            command.refused.append(str(flag))
    if switches & {"versionCompatible", "vc"}:
        settings["version_compatible"] = True
    for name, key in _LAYER_SETTINGS.items():
        if settings.get("precision_constraints", "none") == "none" and settings.pop(key, None):
            command.refused.append(f"--{name} (trtexec too needs --precisionConstraints=obey or prefer for it)")
    if chosen := [f"--{name}" for name in _PRECISION_SWITCHES if name in switches]:
        command.flags_of["precision"] = " ".join(chosen)
    precision = _precision(switches, command.refused)
    command.refused += strays
    for variable, option in _VARIABLES.items():
        for assignment in re.findall(rf"\b{variable}=\S*", " ".join(pasted.other_text)):
            command.refused.append(f"{assignment} (see {option})")
    command.check_options = CheckOptions(
        **check_options, precision=precision, settings=validate(Settings, settings, "--trtexec")
    )
    return command


def _flags(words: Sequence[str]) -> tuple[list[_Flag], list[str]]:
    """Return the flags, and the words that belong to none. Forums lose dashes, and put spaces into values."""
    flags: list[_Flag] = []
    strays = []
    for position, word in enumerate(words):
        last = flags[-1] if flags else _Flag("", "")
        name, has_equals, value = re.sub(rf"^{DASH}{{1,2}}", "", word).partition("=")
        name = name if has_equals else name.rstrip(".,")  # The punctuation of a sentence.
        is_open = last.name in _WITH_VALUE and (not last.value or last.value.endswith(","))
        is_switch_off = is_open and last.name in ("tacticSources", "preview") and not word.startswith("--")
        if name in _KNOWN or (re.match(rf"{DASH}{{1,2}}[A-Za-z]", word) and not is_switch_off):
            flags.append(_Flag(name, value))
        elif not word.strip("= "):
            continue
        elif last.name and last.name not in _SWITCHES and not last.value:
            last.value, last.is_detached = word.removeprefix("="), True
        elif last.name in _LISTS and (is_open or re.search(r"^[,+]|[^/]:[^/]|=", word)):
            last.value = f"{last.value.rstrip(',')},{word.lstrip(',')}"
        elif last.name == "onnx" and _continues_path(last.value, words[position:]):
            last.value += f" {word}"
        else:
            strays.append(word)
    if not flags:
        raise InputError("--trtexec: the command line has no flags. Put the whole of it in quotation marks.")
    for flag in flags:
        flag.value = flag.value.rstrip(",") if flag.name in _LISTS else flag.value
        if flag.name in _WITH_VALUE and not flag.value:
            raise InputError(f"--trtexec: --{flag.name} needs a value.")
    return flags, strays


def _continues_path(start: str, words: Sequence[str]) -> bool:
    """The command in trtexec's log has no quotation marks, even around a path with spaces."""
    last = next((word for word in words if word.endswith(".onnx") or word.startswith("--")), "--")
    return not start.endswith(".onnx") and not last.startswith("--")


def _without_repeats(flags: Sequence[_Flag], refused: list[str]) -> Iterator[_Flag]:
    """Yield the flags in order. Of those that set the same thing, only the first counts."""
    first: dict[str, _Flag] = {}
    for flag in flags:
        sets_workspace = flag.name == "memPoolSize" and flag.value.startswith("workspace:")
        earlier = first.setdefault("workspace" if sets_workspace else flag.name, flag)
        if earlier is flag or flag.name not in _WITH_VALUE or flag.name in _PLUGINS:
            yield flag
        elif earlier != flag:
            refused.append(f"{flag} (after another --{earlier.name})")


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
    switched = {item[1:]: item[0] == "+" for item in value.split(",") if re.match(rf"\+|{DASH}", item)}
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
    elif name == "precisionConstraints" and value in get_args(PrecisionConstraints):
        settings["precision_constraints"] = value
    elif name in _LAYER_SETTINGS and (layers := _layer_types(value, has_lists=name == "layerOutputTypes")):
        settings[_LAYER_SETTINGS[name]] = layers
    else:
        return False
    return True


def _layer_types(value: str, *, has_lists: bool) -> dict[str, str]:
    """Read ``NAME:TYPE,...``. With `has_lists` a type may be ``fp32+fp16``. Return nothing if an item is malformed."""
    layers = {}
    for name, _, types in (item.rpartition(":") for item in value.split(",")):
        if not unquoted(name) or not set(types.split("+") if has_lists else [types]) <= set(get_args(LayerType)):
            return {}
        layers[unquoted(name)] = types
    return layers
