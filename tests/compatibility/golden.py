"""Makes the outputs of the fixed store, and takes out of them the wording that may change.

Run as a module, it writes the golden copies again. README.md has the command.
"""

import csv
import io
import json
import re
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from compatibility.fixed_store import DATA, FIRST_NIGHT, project_with_store, succeed, write_packed
from compatibility.shapes import schema_outline

GOLDEN = DATA / "golden"
#: The arguments of `diff`. The first gives the cells of the second night, and the other gives every cell.
DIFFS = {"night": [], "store": [FIRST_NIGHT]}
FORMATS = {"--json": "json", "--csv": "csv", "--junit": "xml", "--markdown": "md"}
NAMES = [*(f"{name}.{end}" for name in DIFFS for end in FORMATS.values()), "compat.json", "compat.schema.json"]

FIGURE = re.compile(r"\d+(?:\.\d+)*")
CODE = re.compile(r"(`+)(.+?)(?<!`)\1(?!`)")
VERDICT = re.compile(r"\b(?:pass|built|ran|fail|crash|timeout|export|verify|parse|build|load|run|compare)\b")


def make_outputs(folder):
    """Return the text of each output by its name."""
    project = project_with_store(folder)
    for name, arguments in DIFFS.items():
        finished = project.command("diff", *arguments, *(f"{flag}={name}.{end}" for flag, end in FORMATS.items()))
        assert finished.code == 1, finished.text  # Cells have regressed.
    succeed(project, "report")
    homes = {name: folder / "reports/site" if name.startswith("compat") else folder for name in NAMES}
    outputs = {name: (home / name).read_bytes().decode() for name, home in homes.items()}
    listed = project.with_json("list").document
    releases = {f"{target['product']} {target['version']}" for target in listed["targets"]}
    releases |= {f"torch {exporter['version']}" for exporter in listed["exporters"]}
    return outputs | {"releases.json": json.dumps(sorted(releases))}


def essence(name, text):
    """Return what must stay the same in an output."""
    if name.endswith(".schema.json"):
        return {path: [facts["type"], facts["enum"]] for path, facts in schema_outline(json.loads(text)).items()}
    if name.endswith(".json"):
        return json.loads(text, object_hook=_without_wording)
    if name.endswith(".csv"):
        # Keyed by position, so that a column may be added only at the end.
        return [dict(enumerate(row)) for row in csv.reader(io.StringIO(text, newline=""))]
    if name.endswith(".xml"):
        return _element(ElementTree.fromstring(text))
    return [_markdown_line(line) for line in text.splitlines() if line]


def _without_wording(fields):
    for key in ("summary", "advice"):
        if isinstance(fields.get(key), str):
            fields[key] = {"is_given": bool(fields[key]), "figures": sorted(set(FIGURE.findall(fields[key])))}
    return fields


def _element(element):
    attributes, text = dict(element.attrib), (element.text or "").strip()
    if attributes.get("type") in ("built", "ran", "unexpected-pass"):  # These hold sentences, and no cause.
        attributes["message"], text = VERDICT.findall(attributes["message"]), bool(text)
    return [element.tag, sorted(attributes.items()), text, [_element(child) for child in element]]


def _markdown_line(line):
    if line.startswith("|"):
        first, *others = (field.strip() for field in line.strip("|").split("|"))
        return ["|", CODE.findall(first), others]
    marker = re.match(r"#+ | *- |", line)[0]
    prose = CODE.sub("", line)
    verdicts = VERDICT.findall(prose) if "-" in marker else []
    return [marker, [code.strip() for _, code in CODE.findall(line)], FIGURE.findall(prose), verdicts]


def split_spans(compat, releases):
    """Tell ranges release by release, where one of `releases` lies within them.

    Whether two releases join in a span depends on what the catalogue has between them.
    """
    for case in compat["cases"].values():
        for found in case["ranges"]:
            tested = [_numbers(version) for span in found["spans"] for version in span["versions"]]
            own = [_numbers(each) for each in releases if each.startswith(f"{found['product']} ")]
            if tested and any(min(tested)[:2] <= each[:2] <= max(tested)[:2] for each in own):
                spans = [span | {"message": None} for span in found["spans"]]  # It is that of the span's last release.
                found["spans"] = [span | {"versions": [each]} for span in spans for each in span["versions"]]
                del found["summary"]
    return compat


def _numbers(version):
    return [int(number) for number in re.findall(r"\d+", version)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in make_outputs(Path(scratch)).items():
            write_packed(GOLDEN / f"{name}.xz", text)
