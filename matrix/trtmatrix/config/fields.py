"""The base class and the field types of everything that people write in TOML."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, WithJsonSchema, model_validator

from trtmatrix.errors import suggest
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
