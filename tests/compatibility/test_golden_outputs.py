"""The files that programs read stay the same for a fixed store. README.md says how to accept a change."""

import json

import pytest

from compatibility.fixed_store import read_packed
from compatibility.golden import GOLDEN, NAMES, essence, make_outputs, split_spans
from compatibility.shapes import assert_unchanged, differences


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return make_outputs(tmp_path_factory.mktemp("golden"))


def golden(name):
    return read_packed(GOLDEN / f"{name}.xz")


@pytest.mark.parametrize("name", NAMES)
def test_an_output_is_the_same_as_its_golden_copy(outputs, name):
    old, new = essence(name, golden(name)), essence(name, outputs[name])
    if name == "compat.json":
        edited = set(json.loads(golden("releases.json"))) ^ set(json.loads(outputs["releases.json"]))
        old, new = split_spans(old, edited), split_spans(new, edited)
    assert_unchanged(old, new)


def test_the_golden_copies_cover_the_outcomes_and_changes():
    night, cells = json.loads(golden("night.json")), json.loads(golden("store.json"))["cells"]
    assert {cell["outcome"] for cell in night["cells"]} >= {"pass", "built", "ran", "fail", "crash", "error"}
    assert {cell["status"] for cell in cells} >= {"known-failure", "unexpected-failure", "unexpected-pass"}
    kinds = {"regressed", "fixed", "changed-cause", "flaky", "slower", "new"}
    assert {change["kind"] for change in night["changes"]} >= kinds
    assert {(bool(cell["suite"]), bool(cell["gpu"])) for cell in cells} == {(a, b) for a in (0, 1) for b in (0, 1)}
    assert any(attempt["silent"] for cell in cells for attempt in cell["attempts"])


@pytest.mark.parametrize(
    ("name", "old", "new", "is_allowed"),
    [
        ("night.json", '"format": 1,', '"format": 1, "added": 2,', True),
        ("night.json", " -> ", " became ", True),
        ("night.json", '"blame"', '"fault"', False),
        ("compat.json", '"tests":{', '"tests":{"added":1,', False),
        ("night.csv", "\r\n", ",added\r\n", True),
        ("night.csv", "case,variant", "variant,case", False),
        ("night.xml", "the numbers were not compared", "nobody checked the numbers", True),
        ("night.xml", "<skipped", "<failure", False),
        ("night.md", "Untested for host trouble", "Host errors", True),
        ("night.md", "Cells: ", "Cells: 1", False),
        ("night.md", "fail at parse", "fail at build", False),
        ("night.md", "kept-swish", "kept-other", False),
    ],
)
def test_only_wording_and_added_fields_are_let_through(name, old, new, is_allowed):
    text = golden(name)
    assert old in text
    assert any(differences(essence(name, text), essence(name, text.replace(old, new)))) != is_allowed
