"""Short names for products, GPUs, settings, dates and numbers."""

from __future__ import annotations

import re
from datetime import date
from functools import cache
from typing import Any

from markupsafe import Markup

from trtmatrix.config.case import Expectation
from trtmatrix.config.entries import describe_settings
from trtmatrix.knowledge.releases import ReleaseId
from trtmatrix.store.records import Result

_PRODUCTS = {"tensorrt": "TensorRT", "tensorrt-rtx": "TensorRT-RTX", "torch": "PyTorch"}
_MODES = {"torchscript": "TorchScript", "dynamo": "dynamo"}
_TACTIC_OFF = re.compile(r"-(CUBLAS|CUBLAS_LT|CUDNN|EDGE_MASK_CONVOLUTIONS|JIT_CONVOLUTIONS)")


def product_name(product: str | None) -> str:
    return _PRODUCTS.get(product or "", product or "Unknown product")


@cache
def configuration_name(frontend: str | None, settings: str, mode: str | None = None) -> str:
    """Name the export mode, front end and builder settings, where they are not the defaults."""
    words = settings.split()
    if len(off := [word for word in words if _TACTIC_OFF.fullmatch(word)]) > 1:
        words = [*(word for word in words if word not in off), f"{len(off)} tactic sources off"]
    return ", ".join(filter(None, [_MODES.get(mode or ""), frontend if frontend != "python" else "", *words]))


def release_name(release: ReleaseId) -> str:
    return f"{product_name(release.product)} {release.version}"


def entry_name(result: Result) -> str:
    return result.target if result.frontend == "python" else f"{result.target} via {result.frontend}"


def target_name(result: Result) -> str:
    """Name the builder settings too. Tactic sources that a host lacks are only in the footnote of each table."""
    words = [word for word in describe_settings(result.settings).split() if not _TACTIC_OFF.fullmatch(word)]
    return f"{entry_name(result)} with {' '.join(words)}" if words else entry_name(result)


def failure_name(expectation: Expectation) -> str:
    if expectation.outcome == "fail" and expectation.stage == "compare":
        return "Wrong output"
    return f"{expectation.outcome.capitalize()} at {expectation.stage}"


@cache
def gpu_name(gpu: str | None) -> str:
    """``NVIDIA H100 80GB HBM3`` gives ``H100``."""
    return (re.sub(r"^(NVIDIA |Tesla |GeForce )+|[ -]\d+GB.*", "", gpu) or gpu) if gpu else "no GPU"


def opset_name(opset: int | None, requested: int | None = None) -> str:
    """An exporter may write another opset than the `requested` one."""
    return f"opset {opset}" + f" (asked for {requested})" * (requested not in (None, opset)) if opset else ""


@cache
def tooltip(facets: tuple[str, ...], date: str) -> Markup:
    return Markup(" · ").join(filter(None, (*facets, date)))


def day(timestamp: str) -> str:
    return _day(timestamp[:10])


@cache
def _day(text: str) -> str:
    try:
        parsed = date.fromisoformat(text)
    except ValueError:
        return text
    return f"{parsed.day} {parsed:%b %Y}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def type_name(name: str) -> str:
    """``float16`` gives ``f16``."""
    name = {"float": "float32", "double": "float64"}.get(name, name)
    return re.sub(r"^(b?f)loat|^(u)int|^(i)nt", r"\1\2\3", name)


def prose(text: str) -> Markup:
    """Escape a description, and mark the text between backticks as code."""
    parts = re.split(r"`([^`]+)`", text)
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts))


def link_name(address: str) -> str:
    """Return ``owner/project#123`` for a thread on GitHub, and otherwise the start of the address."""
    if thread := re.match(r"https://github\.com/([\w.-]+/[\w.-]+)/(?:issues|pull|discussions)/([0-9]+)", address):
        return f"{thread[1]}#{thread[2]}"
    bare = address.partition("://")[2]
    return bare if len(bare) <= 60 else f"{bare[:59]}…"


def range_name(versions: str) -> str:
    return (
        versions.replace(">=", "≥").replace("<=", "≤").replace("==", "").replace("!=", "not ").replace(",", ", ")
        or "(any release)"
    )


def conditions_name(expectation: Expectation) -> str:
    """Describe an expectation's conditions, other than its product's releases."""
    keys = {"variants", "opsets", "torch", "mode", "exporter", "precision", "frontend", "gpu"}
    given = expectation.model_dump(include=keys, exclude_defaults=True)
    variants = given.pop("variants", ())
    words = [f"in {'every variant' if '*' in variants else ', '.join(variants)}"] if variants else []
    return " · ".join([*words, *(f"{key} {range_name(value)}" for key, value in given.items())])


@cache
def natural(name: str) -> tuple[Any, ...]:
    """A sort key that puts ``torch-2.4`` before ``torch-2.14``."""
    return tuple(int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]{1,9})", name)))
