"""The nightly workflow's history branch, against a real repository on disk."""

import subprocess
from pathlib import Path

import pytest

from support.fake_results import add_run, cell
from support.project import program
from trtmatrix.store.store import Store

SCRIPT = Path(__file__).parents[1] / ".github" / "history.sh"


def git(folder, *words):
    return subprocess.run([program("git"), "-C", folder, *words], check=True, capture_output=True, text=True).stdout


def history(checkout, action, store):
    return subprocess.run(["bash", SCRIPT, action, store], cwd=checkout, capture_output=True).returncode


@pytest.fixture
def checkouts(tmp_path):
    git(tmp_path, "init", "--bare", "origin")
    for name in ("one", "two"):
        git(tmp_path, "clone", "origin", name)
    return tmp_path / "one", tmp_path / "two"


def test_runs_outlive_the_runner_and_dropped_ones_are_gone(tmp_path, checkouts):
    for night, checkout in zip("abc", [*checkouts, checkouts[0]], strict=True):
        store = tmp_path / f"store-{night}"
        assert history(checkout, "restore", store) == 0
        add_run(store, night, [cell("pass")])
        if night == "c":
            assert [run.id for run in Store(store).runs()] == ["a", "b", "c"]
            Store(store).runs()[0].path.unlink()
        assert history(checkout, "save", store) == 0
    origin = tmp_path / "origin"
    assert git(origin, "ls-tree", "-r", "--name-only", "results").split() == ["runs/b.jsonl.xz", "runs/c.jsonl.xz"]
    assert git(origin, "rev-list", "--count", "results") == "1\n"
    assert git(checkouts[0], "status", "--porcelain") == ""


def test_results_pushed_meanwhile_are_not_overwritten(tmp_path, checkouts):
    stores = [tmp_path / "a", tmp_path / "b"]
    for checkout, store in zip(checkouts, stores, strict=True):
        assert history(checkout, "restore", store) == 0
        add_run(store, store.name, [cell("pass")])
    assert [history(checkout, "save", store) for checkout, store in zip(checkouts, stores, strict=True)] == [0, 1]


def test_an_unreachable_remote_is_not_taken_for_a_first_night(tmp_path, checkouts):
    (tmp_path / "origin").rename(tmp_path / "gone")
    assert history(checkouts[0], "restore", tmp_path / "store") != 0
