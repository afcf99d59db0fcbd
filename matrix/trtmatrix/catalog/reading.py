"""Reads TOML as editors save it, and words each mistake with its file and key."""

from __future__ import annotations

import codecs
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from trtmatrix.catalog.fields import WrittenFloat
from trtmatrix.errors import InputError, suggest

Model = TypeVar("Model", bound=BaseModel)

_TYPE_WORDS = {"tuple_type": "should be a list, in [ ]", "model_type": "should be a table", "missing": "is missing"}


def text_encoding(data: bytes) -> str:
    """Return the codec for a text file's bytes, going by its byte-order mark."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"


def read_toml(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        return parse_toml(data.decode(text_encoding(data)), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None


def parse_toml(text: str, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(re.sub(r"\r+\n?", "\n", text), parse_float=WrittenFloat)
    except tomllib.TOMLDecodeError as error:
        hint = " Text and versions go in straight quotes." if "Unescaped" not in str(error) else ""
        hint = hint or " Put patterns and Windows paths in 'single quotes'."
        raise InputError(f"{source}: not valid TOML: {error}.{hint}") from None
    except RecursionError:
        raise InputError(f"{source}: not valid TOML: nested too deeply") from None


def validate(model: type[Model], data: object, source: object, *, under: tuple[str, ...] = ()) -> Model:
    """Check `data` against `model`. `under` is where in the file `source` it stands."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise InputError("\n".join(f"{source}: {_describe(each, under)}" for each in error.errors())) from None


def _describe(error: ErrorDetails, under: tuple[str, ...]) -> str:
    steps = [step for step in (*under, *error["loc"]) if step != "[key]"]
    key = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    if error["type"] in ("literal_error", "enum"):
        choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        problem = f"'{error['input']}' is not valid. {suggest(str(error['input']), choices)}"
    else:
        problem = _TYPE_WORDS.get(error["type"]) or error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{key}: {problem}" if key else problem
