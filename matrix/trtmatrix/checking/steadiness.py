"""Asks whether a reference can be relied on. If rounding alone could change it, TensorRT is not held to it."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import ModelProto, NodeProto, helper

from trtmatrix.catalog.case import Comparison
from trtmatrix.checking.saving import save_model
from trtmatrix.comparing.arrays import Array, Arrays, is_exact, widened
from trtmatrix.comparing.compare import compare
from trtmatrix.exporting import graphs
from trtmatrix.exporting.reference import Opinion, ask
from trtmatrix.vocabulary import Precision

#: The relative noise that a right engine may well add.
_NOISE: dict[Precision, float] = {"fp32": 4e-6, "int8": 4e-6, "tf32": 5e-4, "fp16": 1e-3, "bf16": 4e-3}
_NOISY_RUNS = 2
_RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}
#: The operators that pick by rank, and which of their inputs they rank.
_RANKING = {"ArgMax": 0, "ArgMin": 0, "TopK": 0, "Hardmax": 0, "NonMaxSuppression": 1}


def randomness(model: ModelProto) -> str:
    found = sorted(_RANDOM.intersection(graphs.operators(model)))
    return f"{found[0]} draws random numbers, which differ between runtimes" if found else ""


def doubt(path: Path, samples: Sequence[Arrays], opinion: Opinion, precision: Precision, rules: Comparison) -> str:
    """Return why the opinion's outputs are no fair reference, or nothing."""
    expected = opinion.outputs
    assert expected is not None
    for outputs in expected:
        for name, values in outputs.items():
            if not is_exact(values) and np.isnan(values).any():
                return f"output '{name}' holds NaN in {opinion.runtime} itself"
    random = np.random.RandomState(0)
    noisy = [
        {name: _nudged(values, _NOISE[precision], random) for name, values in sample.items()}
        for _ in range(_NOISY_RUNS)
        for sample in samples
    ]
    again = ask(opinion.runtime, path, noisy, {}).outputs
    if again is None or compare(again, expected * _NOISY_RUNS, precision, rules).problem:
        return f"{opinion.runtime}'s own outputs change when it is run again with noise of {_NOISE[precision]:g}"
    again = _with_ties_broken(path, samples, opinion, _NOISE[precision])
    if again is not None and compare(again, expected * _NOISY_RUNS, precision, rules).problem:
        return "the outputs depend on how a tie or a near tie is broken"
    return ""


def _nudged(values: Array, noise: float, random: np.random.RandomState) -> Array:
    if is_exact(values):
        return values
    wide = widened(values)
    # A round number, such as a scale of 0.25 or an index held as a float, reaches an engine exactly.
    is_round = wide * 256 == np.round(wide * 256)
    return np.where(is_round, wide, wide * random.uniform(1 - noise, 1 + noise, values.shape)).astype(values.dtype)


def _with_ties_broken(path: Path, samples: Sequence[Arrays], opinion: Opinion, noise: float) -> list[Arrays] | None:
    """Run with noise put in just before each ranking. Noise on the inputs leaves exact ties, as after a Relu, alone."""
    model = graphs.load_graph(path)
    nodes: list[NodeProto] = []
    for number, node in enumerate(model.graph.node):
        position = _RANKING.get(node.op_type, len(node.input))
        if position < len(node.input):
            ranked, own = node.input[position], f"trtmatrix_tie_{number}"
            nodes += [
                helper.make_node("RandomUniformLike", [ranked], [f"{own}_a"], low=1 - noise, high=1 + noise, seed=1.0),
                helper.make_node("RandomUniformLike", [ranked], [f"{own}_b"], low=0.0, high=noise / 1e3, seed=2.0),
                helper.make_node("Mul", [ranked, f"{own}_a"], [f"{own}_c"]),
                helper.make_node("Add", [f"{own}_c", f"{own}_b"], [own]),
            ]
            node.input[position] = own
        nodes.append(node)
    if len(nodes) == len(model.graph.node):
        return None
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        save_model(model, path.parent, Path(folder, "ties.onnx"))
        return ask(opinion.runtime, Path(folder, "ties.onnx"), [*samples] * _NOISY_RUNS, {}).outputs
