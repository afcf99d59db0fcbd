"""Builds trtexec's command lines. An unknown option is an error, so the known ones are read from its help."""

import re
from typing import Any, Dict, List, Optional, Sequence

from .. import building, channel, layer_precisions
from ..job import LEGACY_WORKSPACE_MIB, Job, Rejected, Unsupported
from ..library import TrtLibrary, exports_plugin_creators
from . import program


class Options:
    def __init__(self, library: TrtLibrary) -> None:
        self._library = library
        is_rtx = library.product == "tensorrt-rtx"
        self.path = program.find("tensorrt_rtx" if is_rtx else "trtexec", "TRTEXEC")
        self._help = program.output_for(self.path, "--help")
        self._known = set(re.findall(r"^ +(--\w+)", self._help, re.MULTILINE))
        #: RTX is numbered 1.x, and its program comes from the source of 10 and 11.
        self.release = (10,) if is_rtx else library.release
        self.version = ".".join(map(str, library.release))
        if not is_rtx:
            self._check_release()

    def has(self, option: str) -> bool:
        return option in self._known

    def to_build(self, job: Job, ranges: Dict[str, building.InputRange]) -> List[str]:
        words = ["--onnx=" + building.model_path(self._library, job), "--saveEngine=" + job.engine]
        words.append("--skipInference" if self.has("--skipInference") else "--buildOnly")
        for index, option in enumerate(("--minShapes", "--optShapes", "--maxShapes")):
            words += self._listing(option, {name: _sizes(each.bounds[index]) for name, each in ranges.items()})
        if self.release < (8,):
            words.append("--verbose")  # Nothing else there tells where parsing ends.
        timings = building.timing_cache_path(self._library, job)
        if timings:
            words.append(self._required("--timingCacheFile=" + timings, "timing_cache"))
        return self._shared(job) + words + self._precision(job) + self._settings(job.settings) + self._layers(job)

    def to_run(self, job: Job, shapes: Dict[str, Sequence[int]], files: Dict[str, str]) -> List[str]:
        words = ["--loadEngine=" + job.engine, "--iterations=1", "--warmUp=0", "--duration=0"]
        words += self._listing("--shapes", {name: _sizes(sizes) for name, sizes in shapes.items()})
        words += self._listing("--loadInputs", files)
        # From 11 on, trtexec copies nothing to or from the GPU unless told to.
        return self._shared(job) + words + self._if_known("--includeDataTransfers")

    def _check_release(self) -> None:
        """The trtexec of another release would have its results recorded under this release."""
        found = re.search(r"\[TensorRT v(\d+)\]", self._help)  # from 8.0 on
        major, minor, patch = self._library.release
        wanted = str(major * (10000 if major >= 10 else 1000) + minor * 100 + patch) if major >= 8 else None
        if (found and found.group(1)) != wanted:
            theirs = "TensorRT v" + found.group(1) if found else "a TensorRT older than 8"
            raise Unsupported(f"{self.path} belongs to {theirs}, and the library here is {self.version}")

    def _shared(self, job: Job) -> List[str]:
        words = [self.path, "--explicitBatch"] if self.release < (8, 4) else [self.path]
        for path in self._library.plugins:
            option = "--dynamicPlugins" if exports_plugin_creators(path) else "--staticPlugins"
            words.append("{}={}".format(option if self.has(option) else "--plugins", path))
        if job.settings.get("version_compatible"):
            words.append(self._required("--versionCompatible", "version_compatible"))
        return words

    def _precision(self, job: Job) -> List[str]:
        words = [] if building.allows_tf32(self._library, job) else self._if_known("--noTF32")
        if building.is_turing_rtx(self._library):
            words += self._if_known("--computeCapabilities=75")
        if self._library.strongly_typed:
            words += self._if_known("--stronglyTyped")
        flag = building.precision_flag(self._library, job.precision)
        if flag is not None:
            words.append(self._required("--" + flag.lower()))
        if flag == "FP16":
            words += self._if_known("--profilingVerbosity=detailed")  # for `precision_built`
        return words

    def _settings(self, settings: Dict[str, Any]) -> List[str]:
        words = []
        if not self.has("--memPoolSize"):
            words.append("--workspace={}".format(settings.get("workspace_mib", LEGACY_WORKSPACE_MIB)))
        elif "workspace_mib" in settings:  # A bare number is MiB in every release. "MiB" itself is bytes in some.
            words.append("--memPoolSize=workspace:{}".format(settings["workspace_mib"]))
        if "optimization_level" in settings:
            level = "--builderOptimizationLevel={}".format(settings["optimization_level"])
            words.append(self._required(level, "optimization_level"))
        sources = {
            name: on
            for name, on in settings.get("tactic_sources", {}).items()
            if building.tactic_source(self._library.trt, name, on) is not None
        }
        features = {self._feature(name): on for name, on in settings.get("preview_features", {}).items()}
        tables = (("--tacticSources=", "tactic_sources", sources), ("--preview=", "preview_features", features))
        for option, key, switches in tables:
            if switches:
                words.append(self._required(option + ",".join("-+"[on] + name for name, on in switches.items()), key))
        return words

    def _layers(self, job: Job) -> List[str]:
        layer_precisions.check_release(self._library, job)
        flags = layer_precisions.trtexec_flags(job.settings, job.precision)
        words = [self._required(word, key) for key, word in flags.items()]
        if job.settings.keys() & layer_precisions.LAYER_FLAGS.keys():
            try:  # trtexec does not report a name that matches no layer.
                network = building.create_network(self._library)
                parser = building.parse(self._library, network, job)  # noqa: F841 (it owns the weights)
                layer_precisions.report_unused(network, job)
            except (Rejected, RuntimeError):
                channel.enter("parse")  # trtexec will report the failure itself.
        return words

    def _feature(self, name: str) -> str:
        """Return trtexec's spelling of a preview feature: in camel case, and with or without the release's number."""
        building.preview_feature(self._library.trt, name)
        letters = re.sub(r"[^A-Z]", "", name)
        found = re.search(rf'"({letters}\d*)"', self._help, re.IGNORECASE)
        if found is None:
            raise Unsupported(
                "this trtexec cannot switch the preview feature " + name, setting=["preview_features", name]
            )
        return found.group(1)

    def _listing(self, option: str, values: Dict[str, str]) -> List[str]:
        problem = input_name_problem(list(values))
        if problem:
            raise Unsupported(problem)
        # The oldest releases end a name at its first colon, and some later ones take no quotes.
        quote = {name: "'" if ":" in name and self.release < (7, 1) else "" for name in values}
        items = ["{0}{1}{0}:{2}".format(quote[name], name, value) for name, value in values.items()]
        return [option + "=" + ",".join(items)] if items else []

    def _if_known(self, word: str) -> List[str]:
        return [word] if self.has(word.partition("=")[0]) else []

    def _required(self, word: str, *setting: str) -> str:
        if not self._if_known(word):
            raise Unsupported("this trtexec has no " + word.partition("=")[0], setting=setting)
        return word


def input_name_problem(names: List[str]) -> Optional[str]:
    """Return the reason if one of these inputs cannot be named on the command line."""
    for name in names:
        if "," in name or "'" in name:
            return f"trtexec cannot be given an input named {name!r}"
    return None


def _sizes(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))
