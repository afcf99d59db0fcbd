"""Reads TOML as editors save it, and reports each mistake with its file and key."""

from __future__ import annotations

import codecs
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from trtmatrix.config.fields import WrittenFloat, nearest
from trtmatrix.errors import InputError

Model = TypeVar("Model", bound=BaseModel)

_TYPE_WORDS = {
    "tuple_type": "should be a list, in [ ]",
    "model_type": "should be a table",
    "dict_type": "should be a table",
    "string_type": "should be text, in quotes",
    "missing": "is missing",
}
#: UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
#: What a word processor, a web page or a merge leaves on the line that TOML refuses.
_HINTS = (
    (r"^(<<<<<<<|=======|>>>>>>>)", "A merge conflict is left in it."),
    (r"^\s*```", "Remove the lines of backticks that came with it from Markdown."),
    (r"[\u2018\u2019\u201c-\u201e]", "Use straight quotes, not typographic ones."),
    (r"[\xa0\u2000-\u200f\u202f\u3000\ufeff]", "That line has a no-break space or an invisible character."),
    (r'"[^"]*\\', "Put patterns and Windows paths in 'single quotes'."),
    (r"=\s*(True|False|TRUE|FALSE)\b", "Write true and false in lower case."),
    (r"^\s*[\w.-]+\s*:", "Write `key = value`."),
    (r"=\s*\[?\s*[\w<>=]", "Text and versions go in straight quotes."),
)


def byte_order_mark(data: bytes) -> tuple[bytes, str]:
    """Return the mark that a text file starts with, if any, and the codec of the rest."""
    return next(((mark, codec) for mark, codec in _MARKS if data.startswith(mark)), (b"", "utf-8"))


def text_encoding(data: bytes) -> str:
    """Return the codec that reads a text file's bytes, mark and all."""
    mark, codec = byte_order_mark(data)
    return "utf-8-sig" if mark == codecs.BOM_UTF8 else codec.removesuffix("-le").removesuffix("-be")


def decode(data: bytes, source: object) -> str:
    """Return a text file's content without its byte-order mark. Other encodings are refused, never guessed."""
    mark, codec = byte_order_mark(data)
    body = data[len(mark) :]
    if codec == "utf-8" and b"\0" in body:
        raise InputError(f"{source}: is binary, or UTF-16 with no byte-order mark; save the file as UTF-8")
    try:
        return body.decode(codec)
    except UnicodeDecodeError as error:
        line = body[: error.start].decode(codec).count("\n") + 1
        raise InputError(f"{source}: line {line} is not {codec.upper()}; save the file as UTF-8") from None


def with_plain_line_ends(text: str) -> str:
    return re.sub(r"\r+\n|\r", "\n", text)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return parse_toml(decode(path.read_bytes(), path), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def parse_toml(text: str, source: str) -> dict[str, Any]:
    text = with_plain_line_ends(text).lstrip("\ufeff")  # A tool that does not know the mark adds a second one.
    try:
        return tomllib.loads(text, parse_float=WrittenFloat)
    except ValueError as error:  # Also for an integer with thousands of digits.
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        hint = (
            "" if "Cannot" in str(error) else next((hint for pattern, hint in _HINTS if re.search(pattern, line)), "")
        )
        raise InputError(f"{source}: not valid TOML: {error}. {hint}".rstrip()) from None
    except RecursionError:
        raise InputError(f"{source}: not valid TOML: nested too deeply") from None


def validate(model: type[Model], data: object, source: object, *, under: tuple[str, ...] = ()) -> Model:
    """Check `data` against `model`. `under` is where in the file `source` the data is."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise InputError("\n".join(f"{source}: {_describe(each, under)}" for each in error.errors())) from None


def _describe(error: ErrorDetails, under: tuple[str, ...]) -> str:
    steps = [step for step in (*under, *error["loc"]) if step != "[key]"]
    key = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    if error["type"] in ("literal_error", "enum"):
        choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        problem = f"'{error['input']}' is not valid. {nearest(str(error['input']), choices)}"
    else:
        problem = _TYPE_WORDS.get(error["type"]) or error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{key}: {problem}" if key else problem
