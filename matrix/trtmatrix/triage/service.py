"""The requests of a reduction that need a reference runtime. A worker in the controller's own Python answers them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trtmatrix.catalog.case import Form
from trtmatrix.checking import determinism
from trtmatrix.checking.choosing import Choice
from trtmatrix.checking.service import seal_choice
from trtmatrix.comparing.arrays import Arrays, read_arrays, write_arrays
from trtmatrix.exporting import graphs
from trtmatrix.exporting.export import MODEL, TENSORS, Slots
from trtmatrix.exporting.reference import RUNTIMES, Opinion, Runtime, affordable, ask
from trtmatrix.vocabulary import Precision, Stage
from trtmatrix.worker import channel


def compute(folder: str, tensors: str, slots: list[Slots]) -> list[Slots] | None:
    """Run the folder's model on the samples in `tensors`, and write its outputs beside it."""
    opinion = _first_opinion(Path(folder, MODEL), [read_arrays(Path(tensors), each) for each in slots], RUNTIMES)
    with Path(folder, TENSORS).open("wb") as stream:
        return [write_arrays(stream, outputs) for outputs in opinion.outputs or ()] if opinion else None


def seal_piece(
    folder: str,
    runtimes: list[Runtime],
    form: dict[str, Any],
    slots: list[Slots],
    compared_as: Precision,
    with_reference: bool,
) -> dict[str, Any]:
    """Complete the export of a piece. Only a search for wrong numbers needs its reference."""
    case, model = Form(**form), Path(folder, MODEL)
    choice = Choice([read_arrays(Path(folder, TENSORS), each) for each in slots], case.profile, compared_as=compared_as)
    channel.enter(Stage.VERIFY)
    opinion = _first_opinion(model, choice.samples, runtimes) if with_reference and choice.samples else None
    if opinion is not None:
        choice.problem = determinism.randomness(graphs.load_graph(model)) or determinism.nan_in(opinion)
        choice.expected, choice.runtime = None if choice.problem else opinion.outputs, opinion.runtime
    return seal_choice(Path(folder), case, choice)


def _first_opinion(model: Path, samples: Sequence[Arrays], runtimes: Sequence[Runtime]) -> Opinion | None:
    opinions = (ask(runtime, model, samples, {}) for runtime in affordable(runtimes, model))
    return next((opinion for opinion in opinions if opinion.outputs is not None), None)
