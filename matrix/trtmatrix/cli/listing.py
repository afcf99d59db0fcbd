"""``trtmatrix list``."""

from __future__ import annotations

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trtmatrix.cli.writing import write_output
from trtmatrix.errors import InputError, suggest
from trtmatrix.versions import check_range, in_range, release

if TYPE_CHECKING:
    from trtmatrix.config.catalog import Catalog
    from trtmatrix.config.corpus import Corpus
    from trtmatrix.config.entries import EnvironmentEntry

Row = dict[str, Any]

#: The kinds of entry, and the keys that the terminal shows of each. The JSON has more.
_COLUMNS = {
    "cases": ("name", "title", "variants"),
    "targets": ("name", "version", "source", "compute_capability", "note"),
    "exporters": ("name", "version", "mode", "source", "note"),
    "profiles": ("name", "description"),
}
_HEADINGS = {"compute_capability": "GPUs"}
_ANY_WIDTH = 1000


def list_entries(
    kind: Annotated[str | None, typer.Argument(help="cases, targets, exporters or profiles. Left out: all.")] = None,
    glob: Annotated[str, typer.Argument(help="Only names like this.", show_default=False)] = "*",
    tensorrt: Annotated[
        str | None, typer.Option(metavar="RANGE", help="Only the targets with this TensorRT: 10.8, or '>=8.5,<10'.")
    ] = None,
    torch: Annotated[str | None, typer.Option(metavar="RANGE", help="Only the exporters with this PyTorch.")] = None,
    json_file: Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Write JSON; - prints it.")] = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Print entries for the registry's new tags.")] = False,
    since: Annotated[str | None, typer.Option(metavar="YY.MM", help="With --refresh: fill gaps from here on.")] = None,
    registry: Annotated[str | None, typer.Option(metavar="HOST", help="With --refresh: a mirror of nvcr.io.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="With --refresh: add them to this file.")] = None,
) -> None:
    """List the cases, targets, exporters and profiles, or say which image has a TensorRT release."""
    from trtmatrix.config.catalog import load_catalog
    from trtmatrix.config.corpus import load_corpus

    catalog = load_catalog()
    if refresh:
        if kind or tensorrt or torch or json_file:
            raise InputError("--refresh goes only with --since, --registry and --output.")
        from trtmatrix.cli.refreshing import refresh_catalog

        refresh_catalog(catalog, since, registry, output)
        return
    if since or registry or output:
        raise InputError("--since, --registry and --output need --refresh.")
    corpus = load_corpus()
    problems = [*corpus.problems.values(), *catalog.problems.values()]
    for problem in problems:
        typer.echo(f"Left out: {problem}", err=True)
    sections = _select(_rows(catalog, corpus), kind, glob, tensorrt, torch)
    if json_file is not None:
        write_output(json_file, json.dumps({"format": 1, **sections, "problems": problems}, indent=2) + "\n")
    if json_file != Path("-"):
        _print(sections)
        if tensorrt and not sections.get("targets"):
            typer.echo(_nearest(catalog, tensorrt))


def _rows(catalog: Catalog, corpus: Corpus) -> dict[str, list[Row]]:
    return {
        "cases": [
            {"name": name, "variants": list(case.file.variants)}
            | case.file.model_dump(mode="json", include={"title", "kind", "control", "links"})
            for name, case in corpus.cases.items()
        ],
        "targets": sorted(map(_environment_row, catalog.targets.values()), key=_by_release),
        "exporters": sorted(map(_environment_row, catalog.exporters.values()), key=_by_release),
        "profiles": [{"name": name} | profile.model_dump(mode="json") for name, profile in catalog.profiles.items()],
    }


def _environment_row(entry: EnvironmentEntry) -> Row:
    source = entry.interpreter or entry.image or entry.pip[0]
    return entry.model_dump(mode="json", exclude={"signs", "env", "extends"}) | {"kind": entry.kind, "source": source}


def _by_release(row: Row) -> tuple[object, ...]:
    return row.get("product") or "", release(row["version"]), row["name"]


def _select(
    rows: dict[str, list[Row]], kind: str | None, glob: str, tensorrt: str | None, torch: str | None
) -> dict[str, list[Row]]:
    if kind is not None and kind not in rows:
        raise InputError(f"There is no list of '{kind}'. {suggest(kind, rows)}")
    ranges = {name: text for name, text in (("targets", tensorrt), ("exporters", torch)) if text is not None}
    if kind is not None and set(ranges) - {kind}:
        raise InputError("--tensorrt chooses among targets, and --torch among exporters.")
    for name, text in ranges.items():
        try:
            check_range(text)
        except ValueError as error:
            raise InputError(str(error)) from None
        # TensorRT-RTX has numbers of its own.
        rows[name] = [
            row for row in rows[name] if row.get("product") != "tensorrt-rtx" and in_range(row["version"], text)
        ]
    chosen = [kind] if kind else list(ranges or rows)
    return {name: [row for row in rows[name] if fnmatchcase(row["name"], glob)] for name in chosen}


def _nearest(catalog: Catalog, wanted: str) -> str:
    goal = release(wanted.lstrip("<>=! "))
    known = sorted(
        (release(target.version), f"{target.version} in {name}")
        for name, target in catalog.targets.items()
        if target.version and target.product != "tensorrt-rtx"
    )
    older = [text for number, text in known if number < goal]
    newer = [text for number, text in known if number > goal]
    around = older[-1:] + newer[:1]
    return f"Nearest: {', '.join(around) or 'none'}. `trtmatrix list --refresh` looks for newer images."


def _print(sections: dict[str, list[Row]]) -> None:
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:  # One line an entry, for grep.
        console.width = _ANY_WIDTH
    for name, rows in sections.items():
        if not rows:
            console.print(f"No {name} match.")
            continue
        keys = [key for key in _COLUMNS[name] if any(row[key] for row in rows)]
        table = Table(box=None, pad_edge=False)
        for key in keys:
            table.add_column(name if key == "name" else _HEADINGS.get(key, key), overflow="fold", no_wrap=key == "name")
        for row in rows:
            table.add_row(*(", ".join(row[key]) if isinstance(row[key], list) else row[key] for key in keys))
        with console.capture() as drawn:
            console.print(table)
        typer.echo(re.sub(r" +$", "", drawn.get(), flags=re.MULTILINE), nl=len(sections) > 1)
