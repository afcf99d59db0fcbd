"""A contribution comes from a stranger. Whatever is wrong with it, it is refused with the cause."""

import json
import lzma
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.fake_contributions import contribution
from support.project import ROOT
from trtmatrix.contributions import files
from trtmatrix.contributions.files import load_contributions, read_contribution, write_contribution
from trtmatrix.errors import HostError, InputError

GOOD = contribution({"pool/default": "pass", "onnx/test_abs/realistic": "fail parse no importer"}, name="ada")
TEXT = GOOD.model_dump_json(exclude_defaults=True).encode()
PACKED = lzma.compress(TEXT)

VERDICT = ("columns", 0, "cells", "pool/default", "verdict")
CONTROLS = ("columns", 0, "controls")
ABSENT = object()


def changed(place, value):
    document = table = json.loads(TEXT)
    for key in place[:-1]:
        table = table[key]
    if value is ABSENT:
        del table[place[-1]]
    else:
        table[place[-1]] = value
    return json.dumps(document).encode()


def places(value, place=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*place, key)
        yield from places(child, (*place, key))


def refusal(path, data):
    """Return the cause, or None if the data is accepted."""
    path.write_bytes(data)
    try:
        read_contribution(path)
    except InputError as error:
        assert str(error).startswith(f"{path} is refused: ") and str(error).isprintable() and len(str(error)) <= 1000
        return str(error)
    return None


@pytest.mark.parametrize(("name", "start"), [("a.json", b'{"format":1'), ("a.json.xz", b"\xfd7zXZ")])
def test_a_file_reads_back_as_it_was_written(tmp_path, name, start):
    write_contribution(tmp_path / name, GOOD)
    assert (tmp_path / name).read_bytes().startswith(start)
    assert read_contribution(tmp_path / name) == GOOD


def test_a_file_that_an_editor_saved_with_a_bom_and_crlf_is_read(tmp_path):
    (tmp_path / "a.json").write_text(GOOD.model_dump_json(indent=1), encoding="utf-8-sig", newline="\r\n")
    assert read_contribution(tmp_path / "a.json") == GOOD


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "neither JSON nor"),
        (b"[" * 100_000, "recursion limit"),
        (b'{"cells": []}', "not a contribution"),
        (b"[1]", "should be an object"),
        (PACKED[:-20], "cut short"),
        (PACKED + PACKED, "other data follows"),
        (PACKED[:60] + bytes(20) + PACKED[80:], "cannot be decompressed"),
        (changed(["format"], 2), "newer trtmatrix"),
        (changed(["host"], "laptop"), "host: Extra inputs are not permitted"),
        (changed(["\x1b[2J\n::error::"], 1), "?[2J?::error::"),
        (changed(["name"], "<script>"), "name: String should match"),
        (changed(["columns"], []), "no results"),
        (changed(["columns"], json.loads(TEXT)["columns"] * 2), "on Tesla T4 twice"),
        (changed(["columns", 0, "version"], "../../index"), "version: String should match"),
        (changed(["columns", 0, "date"], "2026-13-01T00:00:00Z"), "date: month"),
        (changed(["columns", 0, "gpu"], ABSENT), "lacks the name"),
        (changed([*VERDICT, "message"], "cannot open /home/ada/net.onnx"), "message: it has a path"),
        (changed([*VERDICT, "message"], "\u202eevil"), "control character"),
        (changed([*VERDICT, "message"], "x" * 601), "at most 600"),
        (changed([*VERDICT, "error"], float("nan")), "finite"),
        (changed([*VERDICT, "stage"], "build"), "a pass needs the stage 'compare'"),
        (changed([*VERDICT, "outcome"], "error"), "says nothing about TensorRT"),
        (changed([*CONTROLS, "controls/default"], ABSENT), "controls/default has no result"),
        (changed([*CONTROLS, "controls/default", "verdict", "outcome"], "ran"), "must pass, but it gave 'ran'"),
        (
            changed([*CONTROLS, "controls/scaled", "verdict"], {"outcome": "pass", "stage": "compare"}),
            "10% too large, but it gave 'pass'",
        ),
        (changed([*CONTROLS, "controls/scaled", "verdict", "silent"], False), "10% too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, data, cause):
    assert cause in refusal(tmp_path / "a", data)


def test_a_host_that_only_builds_cannot_claim_a_pass(tmp_path):
    document = json.loads(changed(["columns", 0, "reach"], "build"))
    for name, cell in document["columns"][0]["controls"].items():
        if "unknown" not in name:
            cell["verdict"] = {"outcome": "built", "stage": "build"}
    assert "pool/default ran an engine" in refusal(tmp_path / "a", json.dumps(document).encode())


def test_an_oversized_file_is_refused_before_it_is_parsed(tmp_path):
    assert "the limit is 8 MiB" in refusal(tmp_path / "a", TEXT + b" " * files.FILE_LIMIT)
    assert "48 MiB after decompression" in refusal(tmp_path / "a", lzma.compress(bytes(files.TEXT_LIMIT + 1), preset=0))
    assert "2,000,000 values" in refusal(tmp_path / "a", b"[%s0]" % (b"0," * files.VALUE_LIMIT))


def test_only_a_plain_file_is_read(tmp_path):
    (tmp_path / "good").write_bytes(TEXT)
    (tmp_path / "link").symlink_to("good")
    os.mkfifo(tmp_path / "pipe")
    for name, cause in (("link", "not a plain file"), ("pipe", "not a plain file"), ("absent", "No such file")):
        with pytest.raises(InputError, match=cause):
            read_contribution(tmp_path / name)


def test_results_that_do_not_fit_leave_the_file_as_it_was(tmp_path, monkeypatch):
    write_contribution(tmp_path / "a.json", GOOD)
    monkeypatch.setattr(files, "FILE_LIMIT", len(TEXT) + 100)
    with pytest.raises(HostError, match="cannot be added"):
        write_contribution(tmp_path / "a.json", contribution({f"case/{number}": "pass" for number in range(9)}))
    assert read_contribution(tmp_path / "a.json") == GOOD


@given(st.integers(0, len(PACKED) - 1), st.integers(1, 255))
def test_any_changed_byte_of_a_compressed_file_is_noticed(tmp_path, position, flip):
    damaged = bytearray(PACKED)
    damaged[position] ^= flip
    assert refusal(tmp_path / "a", damaged) and refusal(tmp_path / "a", PACKED[:position])


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)


@given(st.sampled_from(list(places(json.loads(TEXT)))), JSON | st.just(ABSENT))
def test_any_value_in_any_place_is_refused_or_gives_a_valid_file(tmp_path, place, value):
    if refusal(tmp_path / "a", changed(place, value)) is None:
        write_contribution(tmp_path / "b", read_contribution(tmp_path / "a"))
        assert read_contribution(tmp_path / "b") == read_contribution(tmp_path / "a")


def test_one_bad_file_does_not_hide_the_others(tmp_path):
    write_contribution(tmp_path / "contributed/good.json.xz", GOOD)
    (tmp_path / "contributed/bad.json.xz").write_bytes(PACKED[:-9])
    assert load_contributions(tmp_path) == ({"good.json.xz": GOOD}, ["bad.json.xz: it is cut short"])


def test_the_contributions_in_the_repository_are_valid():
    assert load_contributions(ROOT / "reports").refused == []
