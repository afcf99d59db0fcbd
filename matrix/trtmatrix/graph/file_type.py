"""Recognizes, by their magic numbers, files that are often mistaken for ONNX models."""

from __future__ import annotations

import re
from pathlib import Path

from trtmatrix.errors import InputError

#: Protobuf's own limit. Larger models keep their weights in other files.
MAX_BYTES = 2**31 - 1

NOT_ONNX = "is not an ONNX model, or is damaged"

_CHECKPOINT = "not an ONNX model; export it with torch.onnx.export first"
_ENGINE = "is a built TensorRT engine; give the ONNX file that it was built from"
_MAGIC_NUMBERS = [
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


def check_file_type(path: Path) -> None:
    """Raise InputError if the file cannot be an ONNX model. This reads only its first bytes."""
    try:
        reason = _rejection_reason(path)
    except OSError as error:
        reason = f"cannot be read: {error.strerror}"
    if reason:
        raise InputError(f"{path} {reason}.")


def unparsable_reason(path: Path) -> str:
    """Return the rest of a sentence about a file that protobuf has refused."""
    head = _head(path)
    if head.startswith(b"\x08"):  # The IR version, which every writer puts first.
        return f"is cut off or damaged: it has {path.stat().st_size:,} bytes; copy or download it again"
    if path.suffix in (".engine", ".plan", ".trt"):
        return _ENGINE
    return NOT_ONNX if re.search(rb"[\0-\x08]", head) else "is a text file, not a binary ONNX model"


def _rejection_reason(path: Path) -> str:
    if not path.is_file():
        return "is a folder" if path.is_dir() else "is not a plain file" if path.exists() else "does not exist"
    if any("\ud800" <= letter <= "\udfff" for letter in str(path.resolve())):
        return "has a path that is not UTF-8; rename it"
    head = _head(path)
    for pattern, reason in _MAGIC_NUMBERS:
        if re.match(pattern, head):
            return reason
    if path.stat().st_size > MAX_BYTES:
        return "is over 2 GB, the limit for one ONNX file; save the model with its weights as external data"
    return "" if head else "is empty"


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(256)
