"""NVIDIA's command-line tool. It prints PASSED whatever the numbers are, so its outputs are read back."""

import functools
import os
import re
import tempfile
from typing import Dict, List, Sequence

import numpy as np

from .. import building, channel
from ..job import IOTensor, Rejected
from ..library import TrtLibrary
from ..supervisor import exit_like_child
from ..tensors import NUMPY_TYPES, Tensor, byte_size, from_array, to_array
from . import program
from .python_api import PythonApi
from .trtexec_options import Options, input_name_problem

_PARSED = re.compile(r"Finish(ed)? parsing network model|Applying generic optimizations to the graph")
_NOT_PARSED = "Failed to parse onnx file|Parsing model failed"
_BUILT = re.compile(r"\[I\] Engine built in")
#: trtexec does not get the shapes of these operators' outputs, and writes too little or nothing.
_DATA_DEPENDENT = {"NonZero", "NonMaxSuppression", "Compress", "Unique"}
#: Older releases print 8-bit integers as characters.
_PRINTED_AS_NUMBERS = ("float", "float16", "int32", "int64", "bool")
#: ``--exportOutput`` is not quite JSON: names are not escaped, and values may be ``nan`` or ``inf``.
_EXPORTED_OUTPUT = re.compile(r'"name" : "(.*)"\s*, "dimensions" : "([^"]*)"\s*, "values" : \[([^\]]*)\]')
_OUTPUTS_FILE = "outputs.json"

_options = functools.lru_cache(maxsize=None)(Options)


class Trtexec(PythonApi):
    """trtexec builds and runs. The Python API lists the engine's inputs and outputs, and times it."""

    @classmethod
    def versions(cls, library: TrtLibrary) -> Dict[str, str]:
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
        takes_files = self.options.release >= (7,)
        if takes_files and not input_name_problem(list(feeds)) and all(each.data for each in feeds.values()):
            with tempfile.TemporaryDirectory(dir=os.getcwd()) as folder:
                outputs = self._run(feeds, folder)
        missing = [io.name for io in self._io_tensors(is_input=False) if io.name not in outputs]
        if missing:
            channel.log("[W] trtexec cannot give {}, so the Python API runs its engine".format(", ".join(missing)))
            return super().infer(feeds)
        return outputs

    def _input_ranges(self) -> Dict[str, building.InputRange]:
        inputs = [io for io in self.job.io_tensors() if io.is_input]
        if any(io.dtype in ("int32", "int64") and len(io.shape or []) <= 1 for io in inputs):
            try:  # Only the parser knows whether such an input is a shape tensor.
                network = building.create_network(self.library)
                parser = building.parse(self.library, network, self.job)  # noqa: F841 (it owns the weights)
                return building.input_ranges(network, self.job)
            except (Rejected, RuntimeError):
                channel.enter("parse")  # trtexec will report the failure itself.
        dynamic = [io.name for io in inputs if -1 in (io.shape or [])]
        return {name: building.size_range(self.job, name) for name in dynamic}

    def _io_tensors(self, is_input: bool) -> List[IOTensor]:
        return [io for io in self._execution.io_tensors() if io.is_input == is_input]

    def _run(self, feeds: Dict[str, Tensor], folder: str) -> Dict[str, Tensor]:
        shapes: Dict[str, Sequence[int]] = {}
        files = {}
        for index, io in enumerate(self._io_tensors(is_input=True)):
            name, tensor = io.name, feeds[io.name]
            if self._execution.is_shape_input(name):
                shapes[name] = to_array(tensor).ravel().tolist()
                if self.options.release >= (8, 5):  # It would read the file in a type of its own choosing.
                    continue
            elif -1 in io.shape:
                shapes[name] = tensor.shape
            files[name] = f"{index}.in"
            with open(os.path.join(folder, files[name]), "wb") as stream:
                stream.write(tensor.data)
        return self._outputs_of(self.options.to_run(self.job, shapes, files), folder)

    def _outputs_of(self, command: List[str], folder: str) -> Dict[str, Tensor]:
        io_tensors = self._io_tensors(is_input=False)
        depends_on_data = _DATA_DEPENDENT.intersection(self.job.operators) and any(
            -1 in each.shape for each in io_tensors
        )
        # It copies every output from the GPU, even one that the engine leaves on the host.
        if depends_on_data or any(self._execution.is_on_host(io.name) for io in io_tensors):
            _Call("run").run(command, folder)
            return {}
        if self.options.has("--dumpRawBindingsToFile"):
            _Call("run").run([*command, "--dumpRawBindingsToFile"], folder)
            return read_raw_outputs(folder, io_tensors)
        _Call("run").run([*command, "--exportOutput=" + _OUTPUTS_FILE], folder)
        with open(os.path.join(folder, _OUTPUTS_FILE), encoding="utf-8", errors="replace") as stream:
            return read_text_outputs(stream.read(), io_tensors)


class _Call:
    """One run of trtexec, followed from stage to stage by what it prints."""

    def __init__(self, stage: str) -> None:
        self._stage = stage
        self._output_log = program.OutputLog()
        self._has_built = self._printed_failed = False

    def run(self, command: List[str], folder: str) -> None:
        status = program.run(command, folder, self._output_log, self._watch)
        if status == 0:
            return
        if self._output_log.mentions(r"^\[E\] Unknown (option|tactic source|preview feature)"):
            raise ValueError("trtexec did not understand its command line: " + self._output_log.errors[0])
        if self._has_built:  # It loads the engine even when told only to build.
            self._move_errors_to("load")
        if status < 0 or not self._printed_failed:
            exit_like_child(status)
        if self._stage == "parse" and not self._output_log.mentions(_NOT_PARSED):
            self._move_errors_to("build")
        raise Rejected("trtexec printed FAILED")

    def _watch(self, line: str) -> None:
        # It says that it has finished parsing even when the parser has refused.
        if self._stage == "parse" and _PARSED.search(line) and not self._output_log.mentions(_NOT_PARSED):
            self._stage = "build"
            channel.enter("build")
        if _BUILT.search(line):
            self._has_built = True
            self._output_log.errors.clear()
        self._printed_failed = self._printed_failed or line.startswith("&&&& FAILED")

    def _move_errors_to(self, stage: str) -> None:
        self._stage = stage
        channel.enter(stage)
        for error in self._output_log.errors:
            channel.log(error)


def read_raw_outputs(folder: str, io_tensors: List[IOTensor]) -> Dict[str, Tensor]:
    """Read the exact bytes from ``--dumpRawBindingsToFile``, whose files are NAME.output.SIZE.SIZE.TYPE.raw.

    An output that trtexec did not write correctly is left out, here and in `read_text_outputs`.
    """
    stems = [re.sub(rb"[^\w.,-]", b"_", io.name.encode()).decode() for io in io_tensors]
    found = {}
    for io, stem in zip(io_tensors, stems):
        pattern = re.compile(re.escape(stem) + r"\.output\.([\d.]*)\.\w+\.raw$")
        matches = [match for match in map(pattern.match, os.listdir(folder)) if match]
        if len(matches) != 1 or stems.count(stem) != 1:
            continue
        shape = tuple(map(int, re.findall(r"\d+", matches[0].group(1))))
        with open(os.path.join(folder, matches[0].group(0)), "rb") as stream:
            data = stream.read()
        if len(data) == byte_size(io.dtype, shape):
            found[io.name] = Tensor(io.dtype, shape, data)
    return found


def read_text_outputs(text: str, io_tensors: List[IOTensor]) -> Dict[str, Tensor]:
    """Read the file from ``--exportOutput``, which holds six significant digits."""
    types = {io.name: io.dtype for io in io_tensors if io.dtype in _PRINTED_AS_NUMBERS}
    found = {}
    for name, dimensions, listed in _EXPORTED_OUTPUT.findall(text):
        shape = tuple(map(int, re.findall(r"-?\d+", dimensions)))
        words = listed.replace(",", " ").split()
        if name in types and min(shape, default=0) >= 0 and len(words) == np.prod(shape, dtype=np.int64):
            convert = float if types[name].startswith("float") else int
            found[name] = from_array(np.array(list(map(convert, words)), NUMPY_TYPES[types[name]]).reshape(shape))
    return found
