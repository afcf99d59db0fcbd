"""The text of a bug report. It holds what was observed, and no path of this host."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from trtmatrix.enums import Outcome
from trtmatrix.export.manifest import MODEL, Export
from trtmatrix.logs import one_line, without_local_paths
from trtmatrix.store.records import Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.versions import release
from trtmatrix.worker.log_parser import MESSAGE_LIMIT
from trtmatrix.workflows.repro.commands import Commands

_PRODUCTS = {"tensorrt": "TensorRT", "tensorrt-rtx": "TensorRT-RTX"}
_LOG_LINES = 30
_OPERATORS_NAMED = 12


def issue_text(export: Export, failed: Result, results: Sequence[Result], commands: Commands) -> str:
    failure = failed.target_verdict or failed.verdict
    sections = [
        f"# {_release(failed)} {_symptom(failure)}{f' on {_code(failure.operator)}' if failure.operator else ''}",
        "## Description",
        _description(export, failure),
        _block([one_line(failure.message, MESSAGE_LIMIT)]),
        "## Releases tried",
        _table(results),
        "## Environment",
        "\n".join(f"- {name}: {_code(value)}" for name, value in _environment(failed) if value),
        "## Steps to reproduce",
        "In the attached folder. The script needs only numpy and TensorRT, and exits with 1 if the model fails.",
        _block(commands.script, "sh"),
        *(("Or in a container:", _block([commands.docker], "sh"), commands.caveat) if commands.docker else ()),
        "Or with the command-line tool" + (", which reports success, so read its output:" if failure.silent else ":"),
        _block([commands.trtexec], "sh"),
        "## End of the log",
        _block(one_line(line, 500) for line in failure.log.splitlines()[-_LOG_LINES:]),
    ]
    text = "\n\n".join(filter(None, sections)) + "\n"
    # The log names the model by its path, which may give away a project or a customer.
    path = without_local_paths(str(export.model))
    folder = path.rpartition("/")[0]
    return text.replace(path, MODEL).replace(f"{folder}/", "") if folder.strip(".") else text.replace(path, MODEL)


def _symptom(failure: Attempt) -> str:
    if failure.is_models_fault:
        return "runs a model that overflows at this precision"
    if failure.silent:
        return "gives wrong outputs without any error"
    verb = {Outcome.CRASH: "crashes", Outcome.TIMEOUT: "hangs"}.get(failure.outcome, "fails")
    return f"{verb} at {failure.stage}"


def _description(export: Export, failure: Attempt) -> str:
    workload = export.workload
    operators = ", ".join(map(_code, workload.operators[:_OPERATORS_NAMED]))
    operators += ", ..." * (len(workload.operators) > _OPERATORS_NAMED)
    sentences = [
        f"The attached model has {workload.nodes} node{'s' * (workload.nodes != 1)} ({operators}) at opset"
        f" {export.manifest.facts.opset}, and is built in {workload.precision}."
    ]
    if failure.node:
        sentences.append(f"The failure names the node {_code(failure.node)}.")
    if workload.authority:
        sentences.append(f"The expected outputs come from {workload.authority.replace('author', 'its author')}.")
    return " ".join([*sentences, *failure.notes])


def _table(results: Sequence[Result]) -> str:
    rows = ["| Release | Result |", "|---|---|"]
    for result in sorted(results, key=lambda each: (each.observed.product or "", release(each.observed.version))):
        verdict = result.target_verdict or result.verdict
        if verdict.outcome.is_conclusive:
            words = {Outcome.PASS: "passes", Outcome.BUILT: "builds; not run", Outcome.RAN: "runs; not compared"}
            rows.append(f"| {_release(result)} | {words.get(verdict.outcome) or _symptom(verdict)} |")
    return "\n".join(rows)


def _environment(result: Result) -> Iterable[tuple[str, str | None]]:
    observed = result.observed
    yield _PRODUCTS.get(observed.product or "", "Release"), observed.version
    yield "GPU", (observed.gpu or "none") + " (not officially supported by this release)" * observed.unsupported_gpu
    yield "Compute capability", observed.compute_capability
    yield "Driver", observed.driver
    yield "Image", observed.image
    yield "Image digest", observed.image_digest
    yield from observed.versions.items()
    if result.export and result.exporter:
        yield "Exported by torch", f"{result.export.versions.get('torch')} ({result.export.mode})"


def _release(result: Result) -> str:
    return f"{_PRODUCTS.get(result.observed.product or '', '')} {result.observed.version}"


def _code(text: str) -> str:
    return f"`{one_line(text).replace('`', chr(39))}`"


def _block(lines: Iterable[str], language: str = "") -> str:
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
