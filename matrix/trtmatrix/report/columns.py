"""The columns of the tables: their order, their grouping and their headings."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from trtmatrix.config.entries import describe_settings
from trtmatrix.knowledge.releases import ReleaseId, release_id
from trtmatrix.knowledge.version_ranges import short_version
from trtmatrix.report.labels import configuration_name, day, entry_name, gpu_name, natural, product_name
from trtmatrix.store.records import Result
from trtmatrix.versions import release


class ColumnGroup(NamedTuple):
    """Releases of one product with the same front end and settings."""

    product: str
    configuration: str
    #: The settings in full.
    settings: str

    @property
    def label(self) -> str:
        return f"{self.product}, {self.configuration}" if self.configuration else self.product


class GridColumn(NamedTuple):
    #: `Result.column`, or an exporter's name.
    key: str
    #: The name of the target or exporter, without and with its front end.
    entry: str
    name: str
    version: str
    group: ColumnGroup
    #: Where and when its results were made.
    host: str
    date: str
    release: ReleaseId | None = None
    #: False for other front ends and settings than those of the product's largest group. Tables hide it at first.
    is_main: bool = True

    @property
    def heading(self) -> str:
        return short_version(self.version) or "?"

    @property
    def label(self) -> str:
        extras = ", ".join(filter(None, (self.entry, self.group.configuration)))
        return f"{self.group.product} {self.heading} ({extras})"


def target_columns(results: Iterable[Result]) -> list[GridColumn]:
    grouped = defaultdict(list)
    for result in results:
        grouped[result.column].append(result)
    columns = _in_order(_target_column(key, members) for key, members in grouped.items())
    # Each product's largest group comes first. Other front ends and settings usually have only a few cases.
    sizes: Counter[ColumnGroup] = Counter()
    for column in columns:
        sizes[column.group] += len(grouped[column.key])
    largest = {group.product: group for group, _ in reversed(sizes.most_common())}
    # A release that was run only with other settings must still be seen.
    in_largest = {column.release for column in columns if column.group == largest[column.group.product]}
    main = {column.group for column in columns if column.release not in in_largest} | {*largest.values()}
    columns.sort(key=lambda column: (column.group not in main, column.group != largest[column.group.product]))
    return [column._replace(is_main=column.group in main) for column in columns]


def _target_column(key: str, results: list[Result]) -> GridColumn:
    newest = max(results, key=lambda result: (bool(result.observed.version), result.run))
    settings = describe_settings(newest.settings)
    group = ColumnGroup(product_name(newest.observed.product), configuration_name(newest.frontend, settings), settings)
    # A cell that ran with no GPU says so itself.
    gpus = sorted({gpu_name(result.gpu) for result in results if result.gpu} or {gpu_name(None)})
    unsupported = {gpu_name(result.gpu) for result in results if result.observed.unsupported_gpu}
    host = ", ".join(f"{gpu} (unsupported)" if gpu in unsupported else gpu for gpu in gpus)
    host = host if len(gpus) < 3 else f"{len(gpus)} GPUs"
    date = max((result.target_verdict or result.verdict).date for result in results)
    product, version = newest.observed.product, newest.observed.version
    return GridColumn(
        key, newest.target, entry_name(newest), version, group, host, day(date), release_id(product, version)
    )


def exporter_columns(results: Iterable[Result]) -> list[GridColumn]:
    grouped = defaultdict(list)
    for result in results:
        if result.exporter and result.export:
            grouped[result.exporter].append(result.export)
    columns = []
    for name, exports in grouped.items():
        newest = max(exports, key=lambda export: ("torch" in export.versions, export.verdict.date))
        group = ColumnGroup(product_name("torch"), configuration_name(None, "", newest.mode), "")
        onnx = f"onnx {newest.versions['onnx']}" if "onnx" in newest.versions else ""
        version = newest.versions.get("torch", "")
        columns.append(GridColumn(name, name, name, version, group, onnx, day(newest.verdict.date)))
    return _in_order(columns)


def _in_order(columns: Iterable[GridColumn]) -> list[GridColumn]:
    return sorted(columns, key=lambda column: (column.group, release(column.version), natural(column.key)))
