"""The columns of the tables: their order, their grouping and their headings."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from trtmatrix.config.entries import describe_settings
from trtmatrix.knowledge.version_ranges import short_version
from trtmatrix.report.labels import day, gpu_name, natural, product_name, route_name, target_name
from trtmatrix.report.snapshot import Cell
from trtmatrix.store.records import Result
from trtmatrix.versions import release


class Track(NamedTuple):
    """Releases of one product that were all driven in the same way."""

    product: str
    route: str
    #: The settings in full.
    settings: str

    @property
    def label(self) -> str:
        return f"{self.product}, {self.route}" if self.route else self.product


class Column(NamedTuple):
    #: `Result.column`, or an exporter's name.
    key: str
    #: The target or exporter, alone and with its front end.
    entry: str
    name: str
    version: str
    track: Track
    #: Where and when its results were made.
    host: str
    date: str

    @property
    def heading(self) -> str:
        return short_version(self.version) or "?"

    @property
    def label(self) -> str:
        extras = ", ".join(filter(None, (self.entry, self.track.route)))
        return f"{self.track.product} {self.heading} ({extras})"


def target_columns(cells: Iterable[Cell]) -> list[Column]:
    grouped = defaultdict(list)
    for cell in cells:
        grouped[cell.key.column].append(cell.result)
    columns = _in_order(_target_column(key, results) for key, results in grouped.items())
    # Each product's fullest track comes first. Other front ends and settings are, as a rule, tried on a few cases only.
    sizes: Counter[Track] = Counter()
    for column in columns:
        sizes[column.track] += len(grouped[column.key])
    fullest = {track.product: track for track, _ in reversed(sizes.most_common())}
    return sorted(columns, key=lambda column: column.track != fullest[column.track.product])


def _target_column(key: str, results: list[Result]) -> Column:
    newest = max(results, key=lambda result: (bool(result.observed.version), result.run))
    settings = describe_settings(newest.settings)
    track = Track(product_name(newest.observed.product), route_name(newest.frontend, settings), settings)
    gpus = sorted({gpu_name(result.gpu) for result in results})
    unsupported = {gpu_name(result.gpu) for result in results if result.observed.unsupported_gpu}
    host = ", ".join(f"{gpu} (unsupported)" if gpu in unsupported else gpu for gpu in gpus)
    host = host if len(gpus) < 3 else f"{len(gpus)} GPUs"
    date = max((result.target_verdict or result.verdict).date for result in results)
    return Column(key, newest.target, target_name(newest), newest.observed.version, track, host, day(date))


def exporter_columns(cells: Iterable[Cell]) -> list[Column]:
    grouped = defaultdict(list)
    for cell in cells:
        if cell.result.exporter and cell.result.export:
            grouped[cell.result.exporter].append(cell.result.export)
    columns = []
    for name, exports in grouped.items():
        newest = max(exports, key=lambda export: ("torch" in export.versions, export.verdict.date))
        track = Track(product_name("torch"), route_name(None, "", newest.mode), "")
        onnx = f"onnx {newest.versions['onnx']}" if "onnx" in newest.versions else ""
        version = newest.versions.get("torch", "")
        columns.append(Column(name, name, name, version, track, onnx, day(newest.verdict.date)))
    return _in_order(columns)


def _in_order(columns: Iterable[Column]) -> list[Column]:
    return sorted(columns, key=lambda column: (column.track, release(column.version), natural(column.key)))
