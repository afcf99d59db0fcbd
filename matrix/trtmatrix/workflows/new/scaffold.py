"""Starts a case: from a template, or from an ONNX file."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomlkit

from trtmatrix.config.corpus import search_path
from trtmatrix.config.fields import check_name
from trtmatrix.errors import InputError
from trtmatrix.workflows.new import templates

if TYPE_CHECKING:
    from trtmatrix.sources.check_options import CheckOptions


def start_from_template(name: str, *, graph: bool) -> Path:
    with _new_folder(name) as folder:
        keys = {"kind": "onnx" if graph else "torch", "opset": 13}
        write_case(folder, keys, templates.GRAPH_MODEL if graph else templates.TORCH_MODEL, templates.VARIANT)
    return folder


def start_from_file(name: str, model: Path, check_options: CheckOptions) -> tuple[Path, list[str]]:
    """Return the folder, and what the user should know of the samples that were chosen."""
    from trtmatrix.environments.factory import default_options
    from trtmatrix.environments.run_control import RunControl
    from trtmatrix.export.service import ExportService
    from trtmatrix.workflows.new.from_onnx import fill_case

    with (
        _new_folder(name) as folder,
        closing(ExportService(RunControl.within(None), default_options())) as export_service,
    ):
        return folder, fill_case(folder, model, check_options, export_service)


def write_case(folder: Path, keys: dict[str, Any], model: str, ending: str = "") -> None:
    title = folder.name.replace("-", " ").replace("_", " ").capitalize()
    text = templates.CASE.format(keys=tomlkit.dumps({"title": title, **keys}).rstrip("\n")) + ending
    (folder / "model.py").write_text(model, encoding="utf-8")
    (folder / "case.toml").write_text(text, encoding="utf-8")


@contextmanager
def _new_folder(name: str) -> Iterator[Path]:
    """Give ``cases/NAME``, which did not exist, and remove it again if it cannot be filled."""
    folder = Path("cases", name)
    try:
        check_name(name)
        for root in search_path("cases"):
            if (root / name).exists():  # A shipped case of that name would be hidden without a word.
                raise InputError(f"{root / name} exists already. Choose another name.")
        folder.mkdir(parents=True)
    except ValueError as error:
        raise InputError(f"{error}.") from None
    except OSError as error:
        raise InputError(f"Cannot make {folder}: {error.strerror}.") from None
    try:
        yield folder
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
