"""`diff`, `merge` and `clean` over stores on disk."""

import json
import os
import shutil
import time
from xml.etree import ElementTree

import pytest
from filelock import FileLock

from support.fake_results import add_run, cell
from trtmatrix.config.case import CaseFile
from trtmatrix.store.nights import nights
from trtmatrix.store.store import Store
from trtmatrix.verdict.attempt import now


@pytest.fixture
def folder(project):
    return project.folder


@pytest.fixture
def out(folder):
    return folder / "reports"


@pytest.fixture
def command(project):
    project.variables["TRTMATRIX_CACHE"] = str(project.folder / "cache")

    def run(*words, code=0):
        finished = project.command(*words)
        assert finished.code == code, finished.text
        return finished.text

    return run


def contents(out):
    return {run.id: [result.case for result in run.results()] for run in Store(out).runs()}


def test_diff_holds_the_newest_run_against_the_last_finding(out, command, folder):
    add_run(out, "1", [cell("pass"), cell("fail parse", case="mended"), cell("pass", case="host")])
    add_run(out, "2", [cell("error"), cell("error", case="mended")])
    assert "Not compared, because nothing was tested: 2 error." in command("diff", code=3)

    add_run(out, "3", [cell("crash build"), cell("pass", case="mended"), cell("error", case="host")])
    assert "Changes: 1 regressed, 1 fixed." in command("diff", "--json", "d.json", "--junit", "d.xml", code=1)
    regressed, fixed = json.loads((folder / "d.json").read_text())["changes"]
    assert (regressed["case"], regressed["before"]["run"], regressed["after"]["outcome"]) == ("pool", "1", "crash")
    assert (fixed["case"], fixed["kind"]) == ("mended", "fixed")
    root = ElementTree.parse(folder / "d.xml").getroot()
    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("3", "1", "1")


def test_diff_takes_run_ids_stores_and_json_files(out, command, folder):
    add_run(out, "1-first", [cell("pass")])
    command("diff", "--json", "first.json", code=3)
    shutil.copytree(out, folder / "copy")
    add_run(out, "2-second", [cell("fail build")])
    add_run(out, "3-all-reused", [])
    for words in (["1", "3"], ["copy", "reports"], ["first.json"]):
        assert "Changes: 1 regressed." in command("diff", *words, code=1)
    assert "Changes: 1 fixed." in command("diff", "3", "first.json")


def test_diff_judges_by_the_stored_case_file(out, command, folder):
    known = {"product": "tensorrt", "stage": "parse", "message": "axis", "evidence": "reported"}
    add_run(out, "1", [cell("pass", case="other")], cases={"pool": CaseFile(title="Pool", expect=[known])})
    add_run(out, "2", [cell("fail parse bad axis")])
    assert "Every cell is new" in command("diff", "--csv", "cells.csv", code=3)
    assert "known-failure" in (folder / "cells.csv").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["diff", "--out", "nowhere"], "nowhere does not exist"),
        (["diff", "typo", "run-2"], "Its newest are run-1, run-2"),
        (["diff", "run", "run-2"], "several runs"),
        (["diff", "list.json"], "not a file that trtmatrix wrote"),
        (["diff", "bare.json"], "cell 1 has no attempts"),
        (["diff", "bare.json", "--json", "bare.json"], "is being compared"),
        (["merge", "."], "holds no runs"),
        (["clean", "--out", "list.json"], "not a folder"),
    ],
)
def test_bad_input_is_named(out, command, folder, words, message):
    add_run(out, "run-1", [cell("pass")])
    add_run(out, "run-2", [cell("pass")])
    (folder / "list.json").write_text("[]")
    (folder / "bare.json").write_text('{"format": 1, "cells": [{"case": "a", "target": "b"}]}')
    assert message in command(*words, code=2)


def test_a_night_is_the_runs_that_start_close_together_and_their_resumptions(out):
    starts = ["01T22", "02T02", "02T09", "02T22", "04T22", "05T22", "06T11"]
    for number, start in enumerate(starts):
        add_run(out, str(number), [], started=f"2026-01-{start}:00:00Z", resumes="3" if number == 4 else None)
    assert ["".join(run.id for run in night) for night in nights(Store(out).runs())] == ["012", "34", "5", "6"]


def test_merged_shards_diff_as_one_night(out, command, folder):
    add_run(out, "1", [cell("pass", case="a"), cell("pass", case="b")])
    add_run(folder / "one", "2", [cell("fail build", case="a")], shard="1/2")
    add_run(folder / "two", "3", [cell("pass", case="b")], shard="2/2", started="2026-01-12T00:05:00Z")
    assert "Missing shards: 2/2." in command("merge", "one")
    assert "1. Already there: 1." in command("merge", "one", "two/runs")
    assert (out / "site" / "index.html").is_file()
    assert "Changes: 1 regressed." in command("diff", code=1)

    files = {path: path.stat().st_mtime_ns for path in (out / "runs").iterdir()}
    assert "0. Already there: 3." in command("merge", "two", "one", "reports")
    assert files == {path: path.stat().st_mtime_ns for path in (out / "runs").iterdir()}


def test_merge_completes_a_run_that_was_copied_midway(out, command, folder):
    writer = add_run(folder / "host", "1", [cell("pass", case="a")], finish=False)
    shutil.copytree(folder / "host", folder / "stale")
    command("merge", "host")
    writer.add(cell("pass", case="b"))
    writer.finish()
    command("merge", "host", "stale")
    assert contents(out) == {"1": ["a", "b"]}
    assert Store(out).runs()[0].is_complete()


def test_merge_writes_nothing_if_a_source_is_bad(out, command, folder):
    add_run(folder / "good", "1", [cell("pass")])
    add_run(folder / "namesake", "1", [cell("pass")], profile="other")
    add_run(folder / "cut", "2", [cell("pass")])
    cut = folder / "cut" / "runs" / "2.jsonl.xz"
    cut.write_bytes(cut.read_bytes()[:-20])
    assert "different runs with one id" in command("merge", "good", "namesake", code=2)
    assert "cut short" in command("merge", "good", "cut", code=2)
    assert not out.exists()


def test_clean_keeps_newest_results_baselines_and_running_runs(out, command):
    running = add_run(out, "0", [cell("pass")], finish=False)
    add_run(out, "1", [cell("pass"), cell("pass", case="retired")], cases={"retired": CaseFile(title="Gone")})
    add_run(out, "2", [cell("pass")])
    add_run(out, "3", [cell("pass")])
    add_run(out, "4", [cell(export="error")])
    add_run(out, "5", [cell("fail build")])
    everything, diff = contents(out), command("diff", code=1).partition("\n")[2]

    assert "Would remove 3 old results and 2 of 6 runs" in command("clean", "--keep", 1, "--dry-run")
    assert contents(out) == everything
    command("clean", "--keep", 1)
    running.finish()
    assert contents(out) == {"0": ["pool"], "1": ["retired"], "3": ["pool"], "5": ["pool"]}
    assert Store(out).cases()["retired"].title == "Gone"
    assert command("diff", code=1).partition("\n")[2] == diff


def test_clean_by_age(out, command):
    for name, started in enumerate(["2020-01-01T00:00:00Z", "2020-01-02T00:00:00Z", now(), now(), now()]):
        add_run(out, str(name), [cell("pass")], started=started)
    command("clean", "--older-than", 7)
    assert list(contents(out)) == ["1", "2", "3", "4"]


def test_clean_drops_old_exports_and_venvs_only_on_request(command, folder):
    cache, long_ago = folder / "cache", time.time() - 40 * 86400
    for name in ("exports/old", "exports/fresh", "venvs/idle", "venvs/busy"):
        (cache / name).mkdir(parents=True)
        (cache / name / "file").write_text("data")
        if name != "exports/fresh":
            os.utime(cache / name, (long_ago, long_ago))
    command("clean")
    assert sorted(path.parent.name for path in cache.glob("*/*/file")) == ["busy", "fresh", "idle"]
    with FileLock(cache / "venvs" / "busy.lock"):
        assert "In use, and left: 1." in command("clean", "--venvs")
    assert sorted(path.parent.name for path in cache.glob("*/*/file")) == ["busy", "fresh"]
