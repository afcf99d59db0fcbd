"""Reads the outputs that trtexec leaves in its folder. An output that it did not write correctly is left out."""

import os
import re
from typing import Dict, List

import numpy as np

from ..job import IOTensor
from ..tensors import NUMPY_TYPES, Tensor, byte_size, from_array

TEXT_FILE = "outputs.json"

#: Older releases print 8-bit integers as characters.
_PRINTED_AS_NUMBERS = ("float", "float16", "int32", "int64", "bool")
#: It is not quite JSON: names are not escaped, and values may be ``nan`` or ``inf``.
_ENTRY = re.compile(r'"name" : "(.*)"\s*, "dimensions" : "([^"]*)"\s*, "values" : \[([^\]]*)\]')


def read_raw(folder: str, io_tensors: List[IOTensor]) -> Dict[str, Tensor]:
    """Read the exact bytes from ``--dumpRawBindingsToFile``, whose files are NAME.output.SIZE.SIZE.TYPE.raw."""
    stems = [re.sub(rb"[^\w.,-]", b"_", io_tensor["name"].encode()).decode() for io_tensor in io_tensors]
    found = {}
    for io_tensor, stem in zip(io_tensors, stems):
        pattern = re.compile(re.escape(stem) + r"\.output\.([\d.]*)\.\w+\.raw$")
        matches = [match for match in map(pattern.match, os.listdir(folder)) if match]
        if len(matches) != 1 or stems.count(stem) != 1:
            continue
        shape = tuple(map(int, re.findall(r"\d+", matches[0].group(1))))
        with open(os.path.join(folder, matches[0].group(0)), "rb") as stream:
            data = stream.read()
        if len(data) == byte_size(io_tensor["dtype"], shape):
            found[io_tensor["name"]] = Tensor(io_tensor["dtype"], shape, data)
    return found


def read_text(text: str, io_tensors: List[IOTensor]) -> Dict[str, Tensor]:
    """Read the file from ``--exportOutput``, which holds six significant digits."""
    types = {
        io_tensor["name"]: io_tensor["dtype"] for io_tensor in io_tensors if io_tensor["dtype"] in _PRINTED_AS_NUMBERS
    }
    found = {}
    for name, dimensions, listed in _ENTRY.findall(text):
        shape = tuple(map(int, re.findall(r"-?\d+", dimensions)))
        words = listed.replace(",", " ").split()
        if name in types and min(shape, default=0) >= 0 and len(words) == np.prod(shape, dtype=np.int64):
            convert = float if types[name].startswith("float") else int
            found[name] = from_array(np.array(list(map(convert, words)), NUMPY_TYPES[types[name]]).reshape(shape))
    return found
