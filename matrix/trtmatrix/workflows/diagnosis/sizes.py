"""Finds out whether a failure depends on the sizes of the inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from trtmatrix.enums import Outcome, Stage
from trtmatrix.export.manifest import Export
from trtmatrix.graph.extract import TensorType
from trtmatrix.verdict.attempt import Attempt

_Shapes = Mapping[str, Sequence[int]]


def distinct_sizes(export: Export) -> dict[int, _Shapes]:
    """Return the shapes of each sample whose sizes no earlier sample has, by the sample's number."""
    found: dict[int, _Shapes] = {}
    for number, sample in enumerate(export.workload.samples):
        shapes = {name: tuple(slot["shape"]) for name, slot in sample.items()}
        if shapes not in found.values():
            found[number] = shapes
    return found


def describe_sizes(
    failure: Attempt, verdicts: Mapping[int, Attempt], sizes: Mapping[int, _Shapes], inputs: Mapping[str, TensorType]
) -> str:
    """Return a sentence, given the verdict at each size alone. It is empty unless some size works."""
    stage = Stage.BUILD if failure.stage is Stage.BUILD else Stage.COMPARE if failure.silent else Stage.RUN
    good = [number for number, verdict in verdicts.items() if verdict.cleared(stage)]
    bad = [number for number, verdict in verdicts.items() if verdict.outcome.is_failure and number not in good]
    if not good or not (bad or len(good) == len(verdicts)):
        return ""
    labels = _labels(sizes, inputs)
    is_correct = all(verdicts[number].outcome is Outcome.PASS for number in good)
    verb = "is correct" if is_correct else "builds" if stage is Stage.BUILD else "runs"
    works = f"{verb} at {' and at '.join(labels[number] for number in good)}"
    if bad:
        return f"It {works}, and fails at {' and at '.join(labels[number] for number in bad)}."
    return f"It {works}, with an engine for each size. It fails with one engine for the whole range."


def _labels(sizes: Mapping[int, _Shapes], inputs: Mapping[str, TensorType]) -> dict[int, str]:
    """Name each sample by the axes in which the samples differ, such as ``batch 2, sequence 24``."""
    axes: dict[str, tuple[str, int]] = {}
    for name, first in next(iter(sizes.values())).items():
        declared = (inputs[name].shape if name in inputs else None) or [None] * len(first)
        for axis, title in enumerate(declared):
            if len({shapes[name][axis] for shapes in sizes.values()}) > 1:
                axes.setdefault(title if isinstance(title, str) else f"{name}[{axis}]", (name, axis))
    return {
        number: ", ".join(f"{title} {shapes[name][axis]}" for title, (name, axis) in axes.items())
        for number, shapes in sizes.items()
    }
