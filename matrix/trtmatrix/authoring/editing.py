"""Adds expectations to a case file, and leaves what is there as it is: comments, encoding and line ends."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Array

from trtmatrix.catalog.case import CaseFile
from trtmatrix.catalog.expectation import Expectation
from trtmatrix.catalog.reading import byte_order_mark, decode, parse_toml, validate, with_plain_line_ends
from trtmatrix.errors import InputError
from trtmatrix.files import replacing


def as_toml(expectations: Sequence[Expectation]) -> str:
    return "\n".join(f"[[expect]]\n{tomlkit.dumps(_table(each))}" for each in expectations)


def add_expectations(path: Path, expectations: Sequence[Expectation]) -> None:
    """Raises InputError, and leaves the file as it was, if it cannot be written or would not read back."""
    try:
        data = path.read_bytes()
        edited = _with_expectations(decode(data, path), expectations)
        validate(CaseFile, parse_toml(edited, str(path)), path)
        mark, codec = byte_order_mark(data)
        if not os.access(path, os.W_OK):  # Replacing it would get round that.
            raise InputError(f"{path} is read-only.")
        with replacing(path.resolve()) as draft:
            draft.write_bytes(mark + edited.encode(codec))
            shutil.copymode(path, draft)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _with_expectations(text: str, expectations: Sequence[Expectation]) -> str:
    found = re.search(r"\r*\n|\r", text)
    line_end, plain = found[0] if found else "\n", with_plain_line_ends(text)
    document = tomlkit.parse(plain)
    listed = document.get("expect")
    if isinstance(listed, Array):  # Written as `expect = [...]`, which no `[[expect]]` may follow.
        for each in expectations:
            table = tomlkit.inline_table()
            table.update(_table(each))
            listed.append(table)
        return tomlkit.dumps(document).replace("\n", line_end)
    gap = "\n" * max(0, 2 - (len(plain) - len(plain.rstrip("\n"))))
    return text + (gap + as_toml(expectations)).replace("\n", line_end)


def _table(expectation: Expectation) -> dict[str, Any]:
    table = expectation.model_dump(mode="json", exclude_unset=True)
    pattern = table.get("message", "'")
    if "'" not in pattern and pattern.isprintable():  # In single quotes a backslash needs no second one.
        table["message"] = tomlkit.string(pattern, literal=True)
    return table
