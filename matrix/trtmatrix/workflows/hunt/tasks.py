"""The functions that the ONNX worker runs for a hunt. They take and return JSON."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from onnx import ModelProto

from trtmatrix.graph.node_features import features_of_nodes
from trtmatrix.knowledge.prediction import predict_node, shipped_conditions
from trtmatrix.sources.generated.build import build
from trtmatrix.sources.generated.choices import UnfitError
from trtmatrix.sources.generated.plan import GraphPlan
from trtmatrix.sources.generated.random_graphs import random_plan
from trtmatrix.sources.generated.simplify import simpler_plans


def new_plan(seed: int, number: int, releases: list[str]) -> dict[str, Any]:
    """The plan has no node that is known to fail on one of these measured releases."""
    return random_plan(seed, number, partial(_is_known_to_fail, releases)).model_dump()


def reductions(plan: dict[str, Any], releases: list[str]) -> list[dict[str, Any]]:
    """A simpler plan must not lead from a new failure to a known one."""
    found = []
    for simpler in simpler_plans(GraphPlan(**plan)):
        with suppress(UnfitError):
            found += [] if _is_known_to_fail(releases, build(simpler).model) else [simpler.model_dump()]
    return found


def _is_known_to_fail(releases: Sequence[str], model: ModelProto) -> bool:
    conditions = shipped_conditions()
    return any(
        predict_node(conditions, release, node.operator, node.features).condition
        for node in (features_of_nodes(model) if releases else ())
        for release in releases
    )
