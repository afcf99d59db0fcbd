"""The builder settings that may avoid a failure."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from trtmatrix.config.entries import Settings
from trtmatrix.enums import Stage
from trtmatrix.graph.edits import Edit
from trtmatrix.store.records import Result
from trtmatrix.versions import in_range

#: It is off in TensorRT 8.5 and on in 8.6. It decides which optimizer gets a graph with dynamic shapes.
_DYNAMIC_SHAPES = "FASTER_DYNAMIC_SHAPES_0805"


def settings_to_try(result: Result, fp32_nodes: Sequence[Edit]) -> Iterator[Settings]:
    """The parser does not read the builder's settings, so none helps with a failure at `parse`."""
    verdict, observed = result.target_verdict or result.verdict, result.observed
    if verdict.stage is Stage.PARSE or not verdict.outcome.is_failure:
        return
    if fp32_nodes and not observed.is_strongly_typed:  # With the FP16 flag, such a release takes a Cast as a hint.
        names = (each.label if each.label != each.output else f"node_of_{each.output}" for each in fp32_nodes)
        yield Settings(precision_constraints="obey", layer_precisions=dict.fromkeys(names, "fp32"))
    is_tensorrt = observed.product == "tensorrt"
    if not is_tensorrt or in_range(observed.version, ">=8.6"):
        yield from (Settings(optimization_level=level) for level in (0, 5))
    if is_tensorrt and in_range(observed.version, ">=8.5,<9"):
        yield Settings(preview_features={_DYNAMIC_SHAPES: in_range(observed.version, "8.5")})
