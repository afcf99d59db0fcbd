"""The workflow of `new`: starts a case from a template, or from an ONNX file."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from trtmatrix.config.corpus import search_path
from trtmatrix.config.toml_reader import check_name
from trtmatrix.environments.host_errors import as_error, verdict_without_reply
from trtmatrix.errors import InputError
from trtmatrix.export.manifest import MODEL
from trtmatrix.export.service import TASK_SECONDS, ExportService
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays
from trtmatrix.graph.files import save_model, save_samples
from trtmatrix.reference.runtimes import loading_once
from trtmatrix.session import Session
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.sources.onnx_file import file_sources
from trtmatrix.sources.sample_search import choose_samples

CASE = """\
# `trtmatrix schema` lists every key. After a run, `trtmatrix record` adds the failures to this file.
{keys}
# One or two sentences on what goes wrong, and the public reports of it.
description = ""
links = []
# The operators that carry the bug. An export without them does not count as a fix.
triggers = []
"""

VARIANT = """
# A workaround, another size or another precision is a variant. Its params are passed to the functions in model.py.
# [variants.opset-17]
# workaround = true
# opset = 17
"""

_TYPING = """\
if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw
"""

TORCH_MODEL = f'''\
"""The smallest module that shows the problem. Its weights are drawn from a seeded generator."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn

{_TYPING}

class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, 8, kernel_size=3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.conv(x))


def build() -> nn.Module:
    return Model()


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{{"x": draw.floats(1, 3, 16, 16)}}]
'''

GRAPH_MODEL = f'''\
"""The smallest graph that shows the problem, in ONNX's text syntax. case.toml gives its opset."""

from __future__ import annotations

from typing import TYPE_CHECKING

{_TYPING}

def build() -> str:
    return """
        g (float[4,8] x) => (float[4,8] y) <float half = {{0.5}}> {{
            scaled = Mul(x, half)
            y = Softmax <axis = -1> (scaled)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{{"x": draw.floats(4, 8)}}]
'''

FILE_MODEL = '''\
"""An ONNX file as it came, and the samples to run it on."""

from __future__ import annotations

from pathlib import Path

{imports}

SAMPLES = {samples}
{types}

def build() -> Path:
    return Path("model.onnx")


def inputs() -> list[dict[str, np.ndarray]]:
    samples = [dict(np.load(Path(__file__).with_name(name))) for name in SAMPLES]
    return {result}
'''


def start_from_template(name: str, *, graph: bool) -> Path:
    with _new_folder(name) as folder:
        keys = {"kind": "onnx" if graph else "torch", "opset": 13}
        write_case(folder, keys, GRAPH_MODEL if graph else TORCH_MODEL, VARIANT)
    return folder


def start_from_file(session: Session, name: str, model: Path, check_options: CheckOptions) -> tuple[Path, list[str]]:
    """Return the folder, and what the user should know of the samples that were chosen."""
    with _new_folder(name) as folder, session.control.working_on(str(model)):
        return folder, fill_case(folder, model, check_options, session.export_service)


def write_case(folder: Path, keys: dict[str, Any], model: str, ending: str = "") -> None:
    title = folder.name.replace("-", " ").replace("_", " ").capitalize()
    text = CASE.format(keys=tomlkit.dumps({"title": title, **keys}).rstrip("\n")) + ending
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


class CopyReply(NamedTuple):
    """JSON carries it as a list of its fields."""

    notes: list[str]
    #: Why no case could be made, as a sentence.
    problem: str = ""


def fill_case(folder: Path, model: Path, check_options: CheckOptions, export_service: ExportService) -> list[str]:
    """Return notes for the user. Raises InputError."""
    (source,) = file_sources([model], check_options, export_service)
    request = {"path": str(source.path), "folder": str(folder.resolve()), "check_options": check_options.model_dump()}
    with export_service.onnx_worker() as worker:
        reply = worker.call(copy_model_into_case, TASK_SECONDS, **request)
    if reply.out_of_memory:
        raise as_error(verdict_without_reply(reply), f"No case can be made of {model}")
    notes, problem = CopyReply(*reply.value) if reply.ending == "reply" else CopyReply([], reply.message)
    if problem:
        raise InputError(f"No case can be made of {model}: {problem}")
    return notes


def copy_model_into_case(path: str, folder: str, check_options: dict[str, Any]) -> CopyReply:
    """The file and the options must have been validated."""
    source, case = Path(path), Path(folder)
    with loading_once():
        choice = choose_samples(source, CheckOptions(**check_options))
    problem = choice.problem.rstrip(".")
    if not choice.samples:
        return CopyReply([], f"{problem}. A case needs inputs that it runs on: see --shapes, --inputs.")
    model = queries.load_graph(source)
    keys: dict[str, Any] = {"kind": "onnx", "opset": queries.opset_of(model) or 1}
    if (precision := queries.own_precision(model)) != "fp32":
        keys["precision"] = precision
    save_model(model, source.parent, case / MODEL)
    files = [file.name for file in save_samples(choice.samples, case / "inputs")]
    write_case(case, keys, file_model_text(files, choice.samples[0]))
    if choice.expected is not None:
        return CopyReply(choice.notes)
    advice = "Give it other inputs, or `compare` rules." if choice.runtime else "Add reference() to model.py."
    return CopyReply([*choice.notes, f"Its outputs cannot be checked yet: {problem}. {advice}"])


def file_model_text(files: list[str], sample: Arrays) -> str:
    """Return the model.py of a case whose folder has model.onnx and these files of inputs."""
    parts = {"imports": "import numpy as np", "types": "", "result": "samples"}
    if non_numpy := {name: value.dtype.name for name, value in sample.items() if value.dtype.isbuiltin != 1}:
        entries = ", ".join(f"{name!r}: ml_dtypes.{dtype}" for name, dtype in non_numpy.items())
        parts = {
            "imports": "import ml_dtypes\nimport numpy as np",
            "types": f"#: A .npz file holds these as bare bytes.\nTYPES = {{{entries}}}\n",
            "result": "[{**each, **{name: each[name].view(kind) for name, kind in TYPES.items()}} for each in samples]",
        }
    return FILE_MODEL.format(samples=json.dumps(files), **parts)
