"""Reads the copy of a case file that a run or an export carries. A later release may have written it."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, ValidationError

from trtmatrix.catalog.case import CaseFile, Comparison, Form, ShapeRange, VariantEntry
from trtmatrix.catalog.expectation import Expectation
from trtmatrix.catalog.settings import Settings


def stored_case(data: dict[str, Any]) -> CaseFile:
    """Leave out the keys and values that this release does not know. Raises ValueError if nothing valid is left."""
    data = _known_keys(CaseFile, data)
    while True:
        try:
            return CaseFile.model_validate(data)
        except ValidationError as error:
            if not _drop(data, error.errors()[-1]["loc"]):
                raise


def _known_keys(model: type[BaseModel], data: Any) -> Any:
    """Return a copy of a table, and of the tables in it, with only the keys that this release has."""
    tables: dict[str, type[BaseModel]] = {
        "compare": Comparison,
        "settings": Settings,
        "variants": VariantEntry,
        "profile": ShapeRange,
    }
    if not isinstance(data, dict):
        return data
    known = {key: value for key, value in data.items() if key in model.model_fields}
    for key, value in known.items() if issubclass(model, Form) else ():
        if key == "expect" and isinstance(value, list):
            known[key] = [_known_keys(Expectation, each) for each in value]
        elif key in ("variants", "profile") and isinstance(value, dict):
            known[key] = {name: _known_keys(tables[key], each) for name, each in value.items()}
        elif key in tables:
            known[key] = _known_keys(tables[key], value)
    return known


def _drop(data: Any, place: tuple[int | str, ...]) -> bool:
    """Remove the key or the expectation that a validation error is about, and say whether there was one."""
    if place[:1] == ("variants",) and len(place) > 2:
        data, place = data["variants"][place[1]], place[2:]
    if place[:1] == ("expect",) and len(place) > 1:
        del data["expect"][place[1]]
    elif place and place[0] in data:
        del data[place[0]]
    else:
        return False
    return True
