"""The workflow of `predict`: what each release is expected to do with a model. It needs no GPU and no TensorRT."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from trtmatrix.config.case import CaseFile
from trtmatrix.config.catalog import Catalog
from trtmatrix.config.corpus import load_corpus
from trtmatrix.config.entries import Target
from trtmatrix.enums import LOCAL_FUNCTION, ExitCode, Outcome
from trtmatrix.environments.host_errors import as_error, verdict_without_reply
from trtmatrix.errors import HostError, InputError, StoppedError
from trtmatrix.export.service import TASK_SECONDS
from trtmatrix.knowledge.conditions import Condition, Conditions, MeasuredRelease
from trtmatrix.knowledge.documented import Listing, listing_of
from trtmatrix.knowledge.known_issues import trigger_sets
from trtmatrix.knowledge.prediction import (
    NodePrediction,
    Verdict,
    combined,
    last_run_release,
    measured_target,
    predict_node,
    shipped_conditions,
)
from trtmatrix.runner.matrix import Summary
from trtmatrix.session import Session
from trtmatrix.sources import file_tasks
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.sources.onnx_file import file_sources
from trtmatrix.store.records import CellId, Features
from trtmatrix.versions import in_range
from trtmatrix.workflows.output_paths import check_reports


class Nodes(NamedTuple):
    """Nodes of one operator that have the same features."""

    operator: str
    features: Features
    names: list[str]


class NodeGroup(NamedTuple):
    """Nodes of one operator that have the same prediction."""

    operator: str
    names: list[str]
    prediction: NodePrediction


class Report(NamedTuple):
    """A case whose operators the model has, and which is known to fail on the release."""

    case: str
    title: str
    versions: str
    link: str | None
    #: ``reported`` in a public thread, or ``measured`` on some release in `versions`.
    evidence: str


@dataclass(frozen=True)
class Prediction:
    """For one model on one target."""

    case: str
    path: Path
    target: Target
    verdict: Verdict
    #: The name and the facts of the release in the conditions. None if the sweep has not measured it.
    measured: tuple[str, MeasuredRelease] | None
    #: The nodes that are not predicted to work.
    groups: Sequence[NodeGroup] = ()
    #: For a release of TensorRT that was not measured: the operators that its documents do not list.
    unlisted: Sequence[tuple[str, Listing]] = ()
    reports: Sequence[Report] = ()

    @property
    def is_problem(self) -> bool:
        return self.verdict not in ("ok", "unknown")


@dataclass(frozen=True)
class PredictResult:
    """The result of a prediction. `exit_code`, `ok` and `predictions` are public."""

    items: Sequence[Prediction]

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.UNEXPECTED if any(each.is_problem for each in self.items) else ExitCode.OK

    @property
    def ok(self) -> bool:
        """Whether no problem is predicted. A prediction may still be `unknown`."""
        return self.exit_code is ExitCode.OK

    @property
    def predictions(self) -> list[dict[str, Any]]:
        """One for each model and target, as in the JSON file."""
        return [_as_json(each) for each in self.items]


def predict(
    session: Session, paths: Sequence[Path], names: Sequence[str], reports: Sequence[Path | None] = ()
) -> PredictResult:
    conditions, cases = shipped_conditions(), load_corpus().files
    targets = session.catalog.select_targets(names) if names else _default_targets(session.catalog, conditions)
    if not paths:
        raise InputError("Name at least one ONNX file.")
    sources = file_sources(paths, CheckOptions(), session.export_service, needs_inputs=False)
    check_reports(reports, [file for source in sources for file in source.files])
    shown = {path.absolute(): path for path in paths}
    items = []
    for source, path in zip(sources, shown.values(), strict=True):
        nodes = read_nodes(session, source.path)
        items += [predict_model(source.label.case, path, nodes, target, conditions, cases) for target in targets]
    return PredictResult(items)


def _default_targets(catalog: Catalog, conditions: Conditions) -> list[Target]:
    """The measured releases, and TensorRT from 10 on."""
    wheels = (each for each in catalog.targets.values() if each.kind != "container")
    return [
        each
        for each in wheels
        if measured_target(conditions, each.product, each.version)
        or (each.product == "tensorrt" and in_range(each.version, ">=10"))
    ]


def read_nodes(session: Session, model: Path) -> list[Nodes]:
    with session.export_service.onnx_worker() as worker:
        reply = worker.call(file_tasks.describe_nodes, TASK_SECONDS, path=str(model))
    if reply.ending != "reply":
        raise as_error(verdict_without_reply(reply), f"The nodes of {model} could not be read")
    return [Nodes(*each) for each in reply.value]


def predict_model(
    case: str, path: Path, nodes: Sequence[Nodes], target: Target, conditions: Conditions, cases: Mapping[str, CaseFile]
) -> Prediction:
    release = measured_target(conditions, target.product, target.version)
    groups = _groups(nodes, conditions, release) if release else []
    verdict = combined(release, (each.prediction for each in groups)) if release else "unknown"
    measured = (release, conditions.releases[release]) if release else None
    operators = sorted({each.operator for each in nodes if LOCAL_FUNCTION not in each.features})
    if measured and measured[1].working:
        # Where a sample of the sweep gives no answer, a case may.
        unknown = {each.operator for each in groups if each.prediction.verdict == "unknown"}
        reports = _reports({*operators}, target, cases) if measured[1].is_sample else []
        reports = [each for each in reports if not unknown.isdisjoint(cases[each.case].triggers)]
        return Prediction(case, path, target, verdict, measured, groups, reports=reports)
    listings = [(name, listing_of(name)) for name in operators if target.product == "tensorrt" and target.version]
    unlisted = [(name, listing) for name, listing in listings if not listing.covers(target.version)]
    failing = [each for each in groups if each.prediction.verdict != "unknown"]
    return Prediction(case, path, target, verdict, measured, failing, unlisted, _reports(set(operators), target, cases))


def _groups(nodes: Sequence[Nodes], conditions: Conditions, release: str) -> list[NodeGroup]:
    found: dict[object, NodeGroup] = {}
    for operator, features, names in nodes:
        prediction = predict_node(conditions, release, operator, features)
        if prediction.verdict != "ok":
            key = operator, prediction.verdict, prediction.reason, id(prediction.condition)
            found.setdefault(key, NodeGroup(operator, [], prediction)).names.extend(names)
    return sorted(found.values(), key=lambda each: each.prediction.verdict == "unknown")


def _reports(operators: set[str], target: Target, cases: Mapping[str, CaseFile]) -> list[Report]:
    found = {
        name: Report(name, case.title, each.versions, each.link or next(iter(case.links), None), each.evidence)
        for name, case in cases.items()
        for each in case.own_failures
        if each.product == target.product and in_range(target.version, each.versions)
        if any(triggers and triggers <= operators for triggers in trigger_sets(case, each))
    }
    return list(found.values())


def _as_json(item: Prediction) -> dict[str, Any]:
    release = item.measured[0] if item.measured else ""
    return {
        "case": item.case,
        "target": item.target.name,
        "prediction": item.verdict,
        "nodes": [
            {"node": name, "operator": group.operator, "prediction": group.prediction.verdict}
            | {"reason": group.prediction.reason or None}
            | _condition_as_json(group.prediction.condition, release)
            for group in item.groups
            for name in group.names
        ],
        "measured": item.measured and item.measured[1].model_dump(mode="json", exclude={"working"}),
        "documented": [{"operator": name} | listing._asdict() for name, listing in item.unlisted],
        "reported": [each._asdict() for each in item.reports if each.evidence == "reported"],
        "measured_cases": [each._asdict() for each in item.reports if each.evidence == "measured"],
    }


def _condition_as_json(condition: Condition | None, release: str) -> dict[str, Any]:
    evidence = condition and condition.evidence.get(release)
    return {"condition": condition and condition.text, "evidence": evidence and evidence.model_dump(mode="json")}


def warnings_for_built(session: Session, summary: Summary) -> dict[CellId, list[str]]:
    """For each cell that was only built: the nodes that are known to fail later, on that release or the one before."""
    conditions, warnings = shipped_conditions(), defaultdict[CellId, list[str]](list)
    exports = {each.label: each for each in summary.exports if each.manifest.workload}
    nodes: dict[object, list[Nodes]] = {}
    for cell in (each for each in summary.results if each.outcome is Outcome.BUILT and each.model_id in exports):
        own, export = measured_target(conditions, cell.observed.product, cell.observed.version), exports[cell.model_id]
        release = own and (last_run_release(conditions, own) or own)
        late = [
            each
            for operator in export.workload.operators
            for each in conditions.by_operator.get(operator, ())
            if release in each.evidence and each.evidence[release].is_after_build
        ]
        try:
            if late and cell.model_id not in nodes:
                nodes[cell.model_id] = read_nodes(session, export.fp16_model or export.model)
        except (HostError, StoppedError):
            continue
        for condition in late:
            met = (each for each in nodes[cell.model_id] if each.operator == condition.operator)
            if names := [name for each in met if condition.applies(each.features) for name in each.names]:
                warnings[cell.cell].append(_warning(str(release), condition, names))
    return dict(warnings)


def _warning(release: str, condition: Condition, names: Sequence[str]) -> str:
    nodes = f"node '{names[0]}'" + f" and {len(names) - 1} more" * (len(names) > 1)
    action = f"compute {nodes} wrongly" if condition.failure == "wrong" else f"fail when it runs {nodes}"
    return f"Predicted, not measured: {release} is known to {action}. {condition.operator}: {condition.text}."
