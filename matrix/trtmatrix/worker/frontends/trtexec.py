"""NVIDIA's command-line tool. It prints PASSED whatever the numbers are, so its outputs are read back."""

import functools
import os
import re
import tempfile
from typing import Dict, List, Sequence

from .. import building, channel
from ..job import Port, Rejected
from ..library import Library
from ..supervisor import end_likewise
from ..tensors import Tensor, to_array
from . import program, trtexec_outputs
from .python_api import PythonApi
from .trtexec_options import Options, unspeakable

_PARSED = re.compile(r"Finish(ed)? parsing network model|Applying generic optimizations to the graph")
_NOT_PARSED = "Failed to parse onnx file|Parsing model failed"
_BUILT = re.compile(r"\[I\] Engine built in")
#: trtexec takes no shape for these outputs from the engine, and writes out nothing or too little.
_DATA_DEPENDENT = {"NonZero", "NonMaxSuppression", "Compress", "Unique"}

_options = functools.lru_cache(maxsize=None)(Options)


class Trtexec(PythonApi):
    """trtexec builds and runs. The Python API lists the engine's inputs and outputs, and times it."""

    @classmethod
    def versions(cls, library: Library) -> Dict[str, str]:
        return {"trtexec": _options(library).version}

    @property
    def options(self) -> Options:
        return _options(self.library)

    def build(self) -> None:
        channel.enter("parse")
        _Call("parse").run(self.options.to_build(self.job, self._input_ranges()), os.getcwd())

    def infer(self, feeds: Dict[str, Tensor]) -> Dict[str, Tensor]:
        outputs: Dict[str, Tensor] = {}
        # In 6.0 it has options for inputs and outputs, and ignores them.
        if self.options.release >= (7,) and not unspeakable(list(feeds)) and all(each.data for each in feeds.values()):
            with tempfile.TemporaryDirectory(dir=os.getcwd()) as folder:
                outputs = self._run(feeds, folder)
        missing = [port["name"] for port in self._ports(is_input=False) if port["name"] not in outputs]
        if missing:
            channel.log("[W] trtexec cannot give {}, so the Python API runs its engine".format(", ".join(missing)))
            return super().infer(feeds)
        return outputs

    def _input_ranges(self) -> Dict[str, building.InputRange]:
        inputs = [port for port in self.job.ports if port["is_input"]]
        if any(port["dtype"] in ("int32", "int64") and len(port["shape"] or []) <= 1 for port in inputs):
            try:  # Only the parser knows whether such an input is a shape tensor.
                network = building.create_network(self.library)
                parser = building.parse(self.library, network, self.job)  # noqa: F841 (it owns the weights)
                return building.input_ranges(network, self.job)
            except (Rejected, RuntimeError):
                channel.enter("parse")  # trtexec gives its own answer.
        dynamic = [port["name"] for port in inputs if -1 in (port["shape"] or [])]
        return {name: building.size_range(self.job, name) for name in dynamic}

    def _ports(self, is_input: bool) -> List[Port]:
        return [port for port in self._execution.ports() if port["is_input"] == is_input]

    def _run(self, feeds: Dict[str, Tensor], folder: str) -> Dict[str, Tensor]:
        shapes: Dict[str, Sequence[int]] = {}
        files = {}
        for index, port in enumerate(self._ports(is_input=True)):
            name, tensor = port["name"], feeds[port["name"]]
            if self._execution.is_shape_input(name):
                shapes[name] = to_array(tensor).ravel().tolist()
                if self.options.release >= (8, 5):  # It would read the file in a type of its own choosing.
                    continue
            elif -1 in port["shape"]:
                shapes[name] = tensor.shape
            files[name] = "{}.in".format(index)
            with open(os.path.join(folder, files[name]), "wb") as stream:
                stream.write(tensor.data)
        return self._outputs_of(self.options.to_run(self.job, shapes, files), folder)

    def _outputs_of(self, command: List[str], folder: str) -> Dict[str, Tensor]:
        ports = self._ports(is_input=False)
        depends_on_data = _DATA_DEPENDENT.intersection(self.job.operators) and any(
            -1 in each["shape"] for each in ports
        )
        # It copies every output from the GPU, even one that the engine leaves on the host.
        if depends_on_data or any(self._execution.is_on_host(port["name"]) for port in ports):
            _Call("run").run(command, folder)
            return {}
        if self.options.has("--dumpRawBindingsToFile"):
            _Call("run").run([*command, "--dumpRawBindingsToFile"], folder)
            return trtexec_outputs.read_raw(folder, ports)
        _Call("run").run([*command, "--exportOutput=" + trtexec_outputs.TEXT_FILE], folder)
        with open(os.path.join(folder, trtexec_outputs.TEXT_FILE), encoding="utf-8", errors="replace") as stream:
            return trtexec_outputs.read_text(stream.read(), ports)


class _Call:
    """One run of trtexec, followed from stage to stage by what it prints."""

    def __init__(self, stage: str) -> None:
        self._stage = stage
        self._transcript = program.Transcript()
        self._has_built = self._gave_verdict = False

    def run(self, command: List[str], folder: str) -> None:
        status = program.run(command, folder, self._transcript, self._watch)
        if status == 0:
            return
        if self._transcript.mentions(r"^\[E\] Unknown (option|tactic source|preview feature)"):
            raise ValueError("trtexec did not understand its command line: " + self._transcript.errors[0])
        if self._has_built:  # It loads the engine even when told only to build.
            self._move_errors_to("load")
        if status < 0 or not self._gave_verdict:
            end_likewise(status)
        if self._stage == "parse" and not self._transcript.mentions(_NOT_PARSED):
            self._move_errors_to("build")
        raise Rejected("trtexec printed FAILED")

    def _watch(self, line: str) -> None:
        # It says that it has finished parsing even when the parser has refused.
        if self._stage == "parse" and _PARSED.search(line) and not self._transcript.mentions(_NOT_PARSED):
            self._stage = "build"
            channel.enter("build")
        if _BUILT.search(line):
            self._has_built = True
            self._transcript.errors.clear()
        self._gave_verdict = self._gave_verdict or line.startswith("&&&& FAILED")

    def _move_errors_to(self, stage: str) -> None:
        self._stage = stage
        channel.enter(stage)
        for error in self._transcript.errors:
            channel.log(error)
