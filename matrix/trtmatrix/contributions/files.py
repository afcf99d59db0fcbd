"""Reads and writes the file of a contribution: JSON, which is compressed with xz unless its name ends in ``.json``."""

from __future__ import annotations

import codecs
import lzma
import os
import stat
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from trtmatrix.contributions.records import Contribution
from trtmatrix.errors import HostError, InputError
from trtmatrix.files import replacing
from trtmatrix.logs import one_line

#: The folder of a store that holds the contributions. Nothing that reads the store's runs looks into it.
FOLDER = "contributed"

_MIB = 1 << 20
FILE_LIMIT = 8 * _MIB
TEXT_LIMIT = 48 * _MIB
#: Parsing takes far more memory for each value than the text does. A cell has about ten.
VALUE_LIMIT = 2_000_000
_XZ_MAGIC = b"\xfd7zXZ\x00"
#: Enough for the dictionary of ``xz -9``.
_DECODER_MEMORY = 80 * _MIB


class _RefusedError(Exception):
    """The cause, without the file's name."""


def read_contribution(path: Path) -> Contribution:
    """Raises InputError, with the cause, for any file that is not a valid contribution with working control cells."""
    try:
        return _parsed(_read(path))
    except _RefusedError as refusal:
        # It may quote the file.
        cause = "".join(each if each.isprintable() else "?" for each in f"{path} is refused: {refusal}"[:1000])
        raise InputError(one_line(cause, 1000)) from None


def write_contribution(path: Path, contribution: Contribution) -> None:
    """Replace the file atomically. It never writes what `read_contribution` would refuse."""
    text = contribution.model_dump_json(exclude_defaults=True).encode() + b"\n"
    data = text if path.suffix == ".json" else lzma.compress(text)
    try:
        _check_size(len(data))
        _parsed(data)
    except _RefusedError as refusal:
        advice = "The file keeps its earlier results. Name the other releases with --target, and a new --output."
        raise HostError(f"The new results cannot be added to {path}: {refusal}", advice=advice) from None
    try:
        with replacing(path) as draft:
            draft.write_bytes(data)
    except OSError as error:
        advice = "The results are kept. Fix the problem, and run the same command again."
        raise HostError(f"Cannot write {path}: {error.strerror}", advice=advice) from None


def contribution_files(root: Path) -> list[Path]:
    """Return the files in a store's folder of contributions."""
    return sorted((root / FOLDER).glob("[!.]*"))


class Loaded(NamedTuple):
    #: By file name.
    contributions: dict[str, Contribution]
    #: The cause for each file that was refused.
    refused: list[str]


def load_contributions(root: Path) -> Loaded:
    """Read a store's contributions. One bad file does not hide the others, and no cause names the store's folder."""
    loaded = Loaded({}, [])
    for path in contribution_files(root):
        try:
            loaded.contributions[path.name] = read_contribution(path)
        except InputError as error:
            cause = str(error).partition(" is refused: ")[2]
            loaded.refused.append(f"{one_line(path.name)}: {cause}")
    return loaded


def _read(path: Path) -> bytes:
    try:
        found = os.lstat(path)
        if not stat.S_ISREG(found.st_mode):
            raise _RefusedError("it is a link, a folder or a device, and not a plain file")
        _check_size(found.st_size)
        return path.read_bytes()
    except OSError as error:
        raise _RefusedError(f"it cannot be read: {error.strerror}") from None


def _check_size(size: int) -> None:
    if size > FILE_LIMIT:
        raise _RefusedError(f"it has {size:,} bytes, and the limit is {FILE_LIMIT // _MIB} MiB")


def _parsed(data: bytes) -> Contribution:
    text = (_decompressed(data) if data.startswith(_XZ_MAGIC) else data).removeprefix(codecs.BOM_UTF8)
    if sum(map(text.count, (b",", b"[", b"{"))) > VALUE_LIMIT:
        raise _RefusedError(f"it has more than {VALUE_LIMIT:,} values")
    try:
        contribution = Contribution.model_validate_json(text)
    except ValidationError as error:
        raise _RefusedError(_cause(error)) from None
    if not any(column.cells for column in contribution.columns):
        raise _RefusedError("it has no results")
    return contribution


def _decompressed(data: bytes) -> bytes:
    decoder = lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=_DECODER_MEMORY)
    try:
        text = decoder.decompress(data, max_length=TEXT_LIMIT + 1)
    except lzma.LZMAError as error:
        raise _RefusedError(f"it cannot be decompressed: {error}") from None
    if len(text) > TEXT_LIMIT:
        raise _RefusedError(f"it has more than {TEXT_LIMIT // _MIB} MiB after decompression")
    if not decoder.eof:
        raise _RefusedError("it is cut short")
    if decoder.unused_data:
        raise _RefusedError("other data follows its end")
    return text


def _cause(error: ValidationError) -> str:
    errors = error.errors(include_url=False, include_context=False, include_input=False)
    if formats := [each for each in errors if each["loc"] == ("format",)]:
        is_missing = formats[0]["type"] == "missing"
        return "it is not a contribution" if is_missing else "its format is not 1. It may be from a newer trtmatrix"
    first = errors[0]
    if first["type"] == "json_invalid":
        return f"it is neither JSON nor JSON compressed with xz ({first['msg'].removeprefix('Invalid JSON: ')})"
    place = ".".join(str(part)[:100] for part in first["loc"])
    return f"{place + ': ' if place else ''}{first['msg'].removeprefix('Value error, ')}"
