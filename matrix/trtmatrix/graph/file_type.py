"""Tells from its bytes what a file is, and whether it is safe to parse."""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterator
from pathlib import Path

#: Protobuf's own limit. Larger models keep their weights in other files.
MOST_BYTES = 2**31 - 1
MOST_NODES = 500_000
#: Of subgraphs, such as an If in a Loop, and of functions that call functions.
MOST_NESTING = 24

TOO_MANY_NODES = f"has more than {MOST_NODES:,} nodes, which is the limit"
TOO_DEEP = f"nests subgraphs or functions more than {MOST_NESTING} deep, which is the limit"
NOT_ONNX = "is not an ONNX model, or is damaged"

_CHECKPOINT = "not an ONNX model; export it with torch.onnx.export first"
_ENGINE = "is a built TensorRT engine; give the ONNX file that it was built from"
_SIGNATURES = [
    (rb"version https://git-lfs", "is a Git LFS pointer, not the model; fetch the model with `git lfs pull`"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)", "is an HTML page; download the raw file instead"),
    (rb"PK\x03\x04", f"is a zip archive such as a PyTorch checkpoint, {_CHECKPOINT}"),
    (rb"\x80[\x02-\x05]", f"is a pickle such as a PyTorch checkpoint, {_CHECKPOINT}"),
    (rb'(?s).{4}\0{4}\{"', f"is a safetensors checkpoint, {_CHECKPOINT}"),
    (rb"\x89HDF", "is a Keras or HDF5 checkpoint, not an ONNX model"),
    (rb"GGUF", "is a GGUF checkpoint, not an ONNX model"),
    (rb"(?s).{4}TFL3", "is a TensorFlow Lite model, not an ONNX model"),
    (rb"(?s).{4}ORTM", "is in ONNX Runtime's own format; give the ONNX file that it was made from"),
    (rb"\x1f\x8b|\xfd7zXZ|\x28\xb5\x2f\xfd|BZh", "is a compressed archive; unpack it first"),
    (rb'(?s)[fp]trt|.{2}\0\0\{"', _ENGINE),  # Ultralytics puts JSON before the engine.
]

_MODEL_GRAPH, _MODEL_FUNCTION, _GRAPH_NODE, _FUNCTION_NODE, _NODE_ATTRIBUTE = 7, 25, 1, 7, 5
_ATTRIBUTE_GRAPHS = (6, 11)
#: Reading stops after this many fields, whatever they are.
_MOST_FIELDS = 20 * MOST_NODES


class _Refusal(Exception):
    pass


def rejection_reason(path: Path) -> str:
    """Return the rest of a sentence that says why the file cannot be a usable model, or nothing."""
    size = path.stat().st_size
    if size == 0:
        return "is empty"
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        head = data[:256]
        for signature, words in _SIGNATURES:
            if re.match(signature, head):
                return words
        if size > MOST_BYTES:
            return "is over 2 GB, the limit for one ONNX file; save the model with its weights as external data"
        try:
            _Outline(data).read_model()
        except _Refusal as refusal:
            if head[0] == 0x08:  # The IR version, which every writer puts first.
                return str(refusal)
            if path.suffix in (".engine", ".plan", ".trt"):
                return _ENGINE
            return NOT_ONNX if re.search(rb"[\0-\x08]", head) else "is a text file, not a binary ONNX model"
    return ""


class _Outline:
    """Walks the nodes in protobuf's wire format. Parsing would first take memory for all of them."""

    def __init__(self, data: mmap.mmap) -> None:
        self._data = data
        self._nodes = self._fields = 0

    def read_model(self) -> None:
        for number, start, end in self._messages(0, len(self._data)):
            if number in (_MODEL_GRAPH, _MODEL_FUNCTION):
                self._read_graph(start, end, _GRAPH_NODE if number == _MODEL_GRAPH else _FUNCTION_NODE, 0)

    def _read_graph(self, start: int, end: int, node_field: int, depth: int) -> None:
        if depth > MOST_NESTING:
            raise _Refusal(TOO_DEEP)
        for node in self._numbered(start, end, node_field):
            self._nodes += 1
            if self._nodes > MOST_NODES:
                raise _Refusal(TOO_MANY_NODES)
            for attribute in self._numbered(*node, _NODE_ATTRIBUTE):
                for graph in self._numbered(*attribute, *_ATTRIBUTE_GRAPHS):
                    self._read_graph(*graph, _GRAPH_NODE, depth + 1)

    def _numbered(self, start: int, end: int, *wanted: int) -> Iterator[tuple[int, int]]:
        return ((first, last) for number, first, last in self._messages(start, end) if number in wanted)

    def _messages(self, position: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Yield the number, start and end of each field that has a length."""
        while position < end:
            self._fields += 1
            key, position = self._varint(position)
            kind = key & 7
            if key < 8 or kind not in (0, 1, 2, 5) or self._fields > _MOST_FIELDS:
                raise _Refusal(NOT_ONNX)
            length, position = self._varint(position) if kind in (0, 2) else (8 if kind == 1 else 4, position)
            start, position = position, position + (length if kind else 0)
            if position > end:
                raise _Refusal(self._cut_off(position) if end == len(self._data) else NOT_ONNX)
            if kind == 2:
                yield key >> 3, start, position

    def _varint(self, position: int) -> tuple[int, int]:
        value = 0
        for shift in range(0, 70, 7):
            if position >= len(self._data):
                raise _Refusal(self._cut_off(position + 1))
            byte, position = self._data[position], position + 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value, position
        raise _Refusal(NOT_ONNX)

    def _cut_off(self, needed: int) -> str:
        return f"is cut off: it has {len(self._data):,} bytes of at least {needed:,}; copy or download it again"
