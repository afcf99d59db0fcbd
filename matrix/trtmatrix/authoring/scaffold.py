"""Starts a case: from a template, or from an ONNX file."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomlkit

from trtmatrix.authoring import templates
from trtmatrix.catalog.corpus import search_path
from trtmatrix.catalog.fields import check_name
from trtmatrix.errors import InputError

if TYPE_CHECKING:
    from trtmatrix.checking.wishes import Wishes


def start_from_template(name: str, *, graph: bool) -> Path:
    with _new_folder(name) as folder:
        keys = {"kind": "onnx" if graph else "torch", "opset": 13}
        write_case(folder, keys, templates.GRAPH_MODEL if graph else templates.TORCH_MODEL, templates.VARIANT)
    return folder


def start_from_file(name: str, model: Path, wishes: Wishes) -> tuple[Path, list[str]]:
    """Return the folder, and what the user should know of the samples that were chosen."""
    from trtmatrix.checking.vetting import vet
    from trtmatrix.environments.control import Control
    from trtmatrix.environments.kinds import default_options
    from trtmatrix.exporting.studio import SERVICE_SECONDS, Studio

    with _new_folder(name) as folder, closing(Studio(Control.within(None), default_options())) as studio:
        request = {"path": str(vet(model).path), "folder": str(folder.resolve()), "wishes": wishes.model_dump()}
        with studio.service() as worker:  # Choosing samples runs the model, which can crash.
            exchange = worker.call("trtmatrix.authoring.adopting:adopt", SERVICE_SECONDS, **request)
        if exchange.ending != "reply":
            raise InputError(f"No case can be made of {model}: {exchange.message.removeprefix('InputError: ')}")
    return folder, exchange.value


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
