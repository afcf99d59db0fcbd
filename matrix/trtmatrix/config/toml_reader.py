"""Reads the TOML files that people write, and reports each mistake with its file and key. Defines their field types."""

from __future__ import annotations

import codecs
import math
import re
import tomllib
import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails

from trtmatrix.errors import InputError, suggest
from trtmatrix.versions import check_range

_NUMBERS = (int, float, int | None, float | None)


def nearest(word: str, choices: Collection[str]) -> str:
    """Like `suggest`, but it also matches a word written in capitals or full-width letters."""
    plain = unicodedata.normalize("NFKC", word).casefold()
    return suggest(next((each for each in choices if each.casefold() == plain), word), choices)


class StrictModel(BaseModel):
    """A table in a case or catalogue file. An unknown key is a mistake, never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, data: Any) -> Any:
        if isinstance(data, dict):
            fields = cls.model_fields
            if unknown := [cls._describe_unknown(key, data[key]) for key in data if key not in fields]:
                raise ValueError(" Also, ".join(unknown))
            for key, value in data.items():
                # pydantic would read true as 1, and nan passes no check of a range.
                if isinstance(value, bool) and fields[key].annotation in _NUMBERS:
                    raise ValueError(f"'{key}' should be a number")
                if isinstance(value, WrittenFloat) and not math.isfinite(value):
                    raise ValueError(f"'{key}' should be a finite number")
        return data

    @classmethod
    def _describe_unknown(cls, key: str, value: object) -> str:
        if isinstance(value, dict) and key[:1].isdecimal():  # [targets.trt-8.6] is the table "6" in "trt-8".
            return f"unknown key '{key}'. A name with a dot in it needs quotes, as in [targets.\"trt-8.6\"]."
        return f"unknown key '{key}'. {nearest(key, cls.model_fields)}"


class WrittenFloat(float):
    """A TOML float that remembers its spelling, so that an unquoted ``8.10`` is not read as version 8.1."""

    spelling: str

    def __new__(cls, spelling: str) -> WrittenFloat:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number


def _as_written(value: object) -> object:
    if isinstance(value, WrittenFloat):
        return value.spelling
    return str(value) if type(value) is int else value


def _check_pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a regular expression ({error}); put a backslash before ( ) [ ] * + ?") from None
    return text


def _check_link(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s<>\"]+", text):
        raise ValueError(f"'{text}' is not an http or https address")
    return text


def check_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]*", text):
        raise ValueError(f"'{text}' is not a valid name; use letters, digits, '.', '_', '+' and '-'")
    return text


VersionText = Annotated[str, BeforeValidator(_as_written), WithJsonSchema({"type": ["string", "number"]})]
VersionRange = Annotated[VersionText, AfterValidator(check_range)]
Pattern = Annotated[str, AfterValidator(_check_pattern)]
Link = Annotated[str, AfterValidator(_check_link)]
Name = Annotated[str, AfterValidator(check_name)]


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
