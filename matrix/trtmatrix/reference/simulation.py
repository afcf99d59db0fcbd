"""What the simulation of a model's rounding found, and its form in a file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from trtmatrix.enums import Precision
from trtmatrix.graph.arrays import Arrays, map_arrays, write_arrays
from trtmatrix.worker.tolerance import Allowance


class Overflow(NamedTuple):
    """Why the model itself gets an output wrong at some precision."""

    sentence: str
    node: str | None = None
    operator: str | None = None


@dataclass
class Simulation:
    precision: Precision
    #: For each sample. An output that is left out has the fixed tolerance: by request, or for `problem`.
    allowances: list[dict[str, Allowance]] = field(default_factory=list)
    #: For each sample, the accurate values of the outputs that overflow. The reference may have overflowed too.
    corrected: list[Arrays] = field(default_factory=list)
    #: By output.
    overflows: dict[str, Overflow] = field(default_factory=dict)
    problem: str = ""

    @property
    def is_whole(self) -> bool:
        return any(self.allowances) and not self.problem

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(overflow.sentence for overflow in self.overflows.values()))

    def references(self, expected: Sequence[Arrays]) -> list[Arrays]:
        corrected = self.corrected or [{} for _ in expected]
        return [outputs | better for outputs, better in zip(expected, corrected, strict=True)]

    def write(self, stream: BinaryIO) -> dict[str, Any]:
        """Append the arrays to a file, and return the rest as JSON."""
        allowances = [{name: _write(stream, each) for name, each in sample.items()} for sample in self.allowances]
        corrected = [write_arrays(stream, sample) for sample in self.corrected]
        return vars(self) | {"allowances": allowances, "corrected": corrected}

    @classmethod
    def read(cls, path: Path, index: dict[str, Any]) -> Simulation:
        """Take what `write` returned, and the file that it wrote to."""
        return cls(
            index["precision"],
            [{name: _read(path, each) for name, each in sample.items()} for sample in index["allowances"]],
            [map_arrays(path, slots) for slots in index["corrected"]],
            {name: Overflow(*each) for name, each in index["overflows"].items()},
            index["problem"],
        )


def _write(stream: BinaryIO, allowance: Allowance) -> dict[str, Any]:
    given = {name: value for name, value in allowance._asdict().items() if value is not None}
    flags = {name: given.pop(name) for name in ("any_shape", "saturates")}
    return {"flags": flags, "arrays": write_arrays(stream, given)}


def _read(path: Path, index: dict[str, Any]) -> Allowance:
    return Allowance(**(index["flags"] | map_arrays(path, index["arrays"])))
