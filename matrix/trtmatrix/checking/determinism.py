"""Says whether a runtime's outputs can serve as a reference at all."""

from __future__ import annotations

import numpy as np
from onnx import ModelProto

from trtmatrix.comparing.arrays import is_exact
from trtmatrix.exporting import graphs
from trtmatrix.exporting.reference import Opinion


def randomness(model: ModelProto) -> str:
    found = sorted(graphs.RANDOM_OPERATORS.intersection(graphs.operators(model)))
    return f"{found[0]} draws random numbers, which differ between runtimes" if found else ""


def nan_in(opinion: Opinion) -> str:
    """Return which output holds NaN, as a clause, or nothing."""
    for outputs in opinion.outputs or ():
        for name, values in outputs.items():
            if not is_exact(values) and np.isnan(values).any():
                return f"output '{name}' holds NaN in {opinion.runtime} itself"
    return ""
