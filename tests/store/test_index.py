"""The index never changes an answer, whatever happens to the runs or to the index itself."""

import os
import random
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.fake_results import VERDICTS, add_run, attempt, cell, timed
from support.store_answers import KEYS, check_result_cache, indexed_answers, plain_answers
from trtmatrix.config.case import CaseFile
from trtmatrix.errors import InputError
from trtmatrix.knowledge import cell_states, history, snapshot
from trtmatrix.report.site import write_site
from trtmatrix.runner.result_cache import ResultCache
from trtmatrix.store import index, indexed_runs
from trtmatrix.store.merge import merge
from trtmatrix.store.store import Store, StoredRun, read_lines, write_lines
from trtmatrix.workflows.diff import newest_night
from trtmatrix.workflows.maintenance import clean_store

#: Runs start at these hours from now. Some share a night, one shares it with a run of today, and two are in the future.
HOURS = (-200, -198, -150, -149, -148, -100, -75, -73, -50, -30, -28, -2, -1, 50, 100)
KNOWN = {"product": "tensorrt", "stage": "parse", "message": ".*", "evidence": "reported"}
FILES = (CaseFile(title="Plain"), CaseFile(title="Known", expect=[KNOWN]))


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """So that a small store has several blocks in a run, and more nights than the site shows."""
    monkeypatch.setattr(indexed_runs, "_BLOCK_BYTES", 1000)
    for module in (cell_states, snapshot):
        monkeypatch.setattr(module, "HISTORY", 4)


class GeneratedStore:
    """Each public method is one thing that can happen to a store."""

    def __init__(self, folder, seed, runs=4):
        self.folder, self.random = folder, random.Random(seed)
        self.store, self.cases = Store(folder / "reports"), {}
        self.index = self.store.root / ".index" / "index.sqlite"
        self._hours, self._writers = self.random.sample(HOURS, len(HOURS)), []
        for _ in range(runs):
            self.add_run()

    def results(self, count):
        return [self._result(self.random.choice("abc")) for _ in range(count)]

    def _result(self, case):
        pick = self.random.choice
        tries = [
            attempt(pick([*VERDICTS, "timeout build"]), log=pick(["", "a log"])) for _ in range(pick([1, 1, 1, 2]))
        ]
        tried = cell(*tries, export=pick([None, None, "fail verify wrong"]), absent=pick([0, 0, 0, 1]), case=case)
        result = pick([tried] * 4 + [cell(export="fail export no", case=case), timed(pick([1, 2]), case=case)])
        source = pick(["first", "first", "edited"])
        export = result.export.model_copy(update={"source": source, "content": source})
        return result.model_copy(update={"key": pick(KEYS), "export": export})

    def add_run(self, out=None, *, finish=True):
        start = datetime.now(UTC) + timedelta(hours=self._hours.pop())
        name, cases = f"{start:%Y%m%dT%H}", {self.random.choice("abc"): self.random.choice(FILES)}
        results = self.results(self.random.randrange(7))
        return add_run(out or self.store.root, name, results, finish=finish, cases=cases, started=start.isoformat())

    def merge_run(self):
        self.add_run(self.folder / "other")
        merge([self.folder / "other"], self.store)

    def start_run(self):
        self._writers.append(self.add_run(finish=False))

    def add_result(self):
        for writer in self._writers:
            writer.add(self.results(1)[0].model_copy(update={"run": writer.header.id}))

    def finish_runs(self):
        while self._writers:
            self._writers.pop().finish()

    def delete_run(self):
        if len(finished := sorted(self.store.folder.glob("*.xz"))) > 1:
            self.random.choice(finished).unlink()

    def clean(self):
        clean_store(self.store.root, self.random.randint(1, 3), None, dry_run=False)

    def edit_case(self):
        self.cases[self.random.choice("abc")] = self.random.choice(FILES)

    def damage_bytes(self):
        data = bytearray(self.index.read_bytes())
        for _ in range(self.random.choice([1, 10, 300])):
            data[self.random.randrange(len(data))] = self.random.randrange(256)
        self.index.write_bytes(data)

    def lose_entries(self):
        with closing(sqlite3.connect(self.index)) as database, database:
            database.execute("DELETE FROM entries WHERE rowid % 5 = ?", [self.random.randrange(5)])

    def check(self):
        assert indexed_answers(self.store, self.cases) == plain_answers(self.store, self.cases)


@pytest.fixture
def generated(tmp_path):
    generated = GeneratedStore(tmp_path, seed=1, runs=8)
    generated.check()
    return generated


@pytest.fixture
def parsed(monkeypatch):
    """The ids of the runs of all results that are parsed."""
    ids, parse = [], StoredRun.parse_result
    monkeypatch.setattr(StoredRun, "parse_result", lambda run, line: ids.append(run.id) or parse(run, line))
    return ids


EVENTS = ["add_run", "merge_run", "start_run", "add_result", "finish_runs", "delete_run", "clean", "edit_case"]


@settings(max_examples=15)
@given(st.integers(), st.lists(st.sampled_from([*EVENTS, "lose_entries"]), min_size=4, max_size=6))
def test_the_answers_are_those_of_reading_every_file(tmp_path_factory, seed, events):
    generated = GeneratedStore(tmp_path_factory.mktemp("index"), seed, runs=6)
    generated.check()
    for event in events:
        getattr(generated, event)()
        generated.check()
    check_result_cache(generated.store, generated.results(3))
    generated.damage_bytes()
    generated.check()
    generated.finish_runs()


def other_schema(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE entries (other)")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: shutil.rmtree(path.parent),
        lambda path: path.write_bytes(b"not a database" * 100),
        lambda path: os.truncate(path, 5000),
        other_schema,
    ],
)
def test_an_unusable_index_is_rebuilt(generated, damage, parsed):
    def cost():
        parsed.clear()
        newest_night(generated.store.root)
        return len(parsed)

    usual = cost()
    damage(generated.index)
    assert cost() > usual
    assert cost() == usual
    generated.check()


def test_an_index_whose_damaged_header_forbids_writing_is_replaced(generated):
    data = generated.index.read_bytes()
    generated.index.write_bytes(data[:18] + b"\x09" + data[19:])  # The version that a writer must support.
    generated.add_run()
    generated.check()
    assert generated.index.read_bytes()[18] == data[18]


def test_an_index_from_other_code_is_not_used(generated, monkeypatch):
    generated.index.unlink()
    with monkeypatch.context() as other:
        other.setattr(history, "rules_digest", lambda: "other")
        other.setattr(history, "next_baselines", lambda kept, result: [])
        assert indexed_answers(generated.store, {}) != plain_answers(generated.store, {})
    generated.check()


def test_the_work_does_not_grow_with_the_history(tmp_path, parsed):
    def cost(nights):
        store, start = Store(tmp_path / str(nights)), datetime(2020, 1, 1, tzinfo=UTC)
        for night in range(nights + 1):
            if night == nights:
                snapshot.take_snapshot(store.runs(), {})
                parsed.clear()
            results = [cell("pass", case=case, key=case) for case in "ab"]
            add_run(store.root, f"{night:03}", results, started=(start + timedelta(night)).isoformat())
        snapshot.take_snapshot(store.runs(), {})
        newest_night(store.root)
        assert clean_store(store.root, 1, None, dry_run=True).removed_results == 2 * (nights - 1)
        cache = ResultCache(store, {"trt"}, {}, reuse=True, selection="new")
        assert cache.reusable("a")
        cache.finish(undone=0)
        return len(parsed)

    assert cost(5) == cost(50)


def test_a_store_that_cannot_be_written_is_read_with_its_old_index_or_with_none(generated, monkeypatch):
    generated.add_run()
    connect, data = sqlite3.connect, generated.index.read_bytes()
    # File permissions do not stop root.
    monkeypatch.setattr(sqlite3, "connect", lambda path, **more: connect(f"file:{path}?mode=ro", uri=True, **more))
    monkeypatch.setattr(os, "access", lambda *_: False)
    generated.check()
    assert generated.index.read_bytes() == data
    shutil.rmtree(generated.index.parent)
    generated.index.parent.write_text("No folder can be made here.")
    generated.check()


def test_a_locked_index_is_done_without(generated, monkeypatch):
    monkeypatch.setattr(index, "_WAIT_SECONDS", 0.001)
    with closing(sqlite3.connect(generated.index)) as database:
        database.execute("BEGIN EXCLUSIVE")
        generated.check()


def test_several_readers_build_one_index_at_once(generated):
    generated.index.unlink()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: indexed_answers(generated.store, {}), range(4)))
    assert found == [plain_answers(generated.store, {})] * 4


def test_a_process_that_is_killed_while_it_writes_leaves_a_usable_index(generated):
    script = """if True:
        import os, sqlite3, sys
        database = sqlite3.connect(sys.argv[1])
        database.execute("PRAGMA cache_size = 1")
        database.execute("UPDATE entries SET value = zeroblob(9000)")
        os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script, generated.index], check=False).returncode == -9
    assert generated.index.with_name("index.sqlite-journal").exists()
    generated.check()


def test_a_run_goes_on_when_clean_removes_what_it_was_about_to_read(tmp_path):
    add_run(tmp_path, "1", [cell("fail parse", key="old"), cell("pass", case="kept", key="kept")])
    for day in "234":
        add_run(tmp_path, f"1{day}", [cell("pass", key="new")], started=f"2026-01-1{day}T00:00:00Z")
    history.History(Store(tmp_path).runs())  # So that the run has read nothing yet.
    cache = ResultCache(Store(tmp_path), {"trt"}, {}, reuse=True, selection="new")
    assert clean_store(tmp_path, 1, None, dry_run=False).removed_results == 3
    assert cache.reusable("old") is None
    assert cache.reusable("kept").attempts == cell("pass").attempts
    cache.finish(undone=0)


def test_a_growing_run_is_read_as_it_was_although_the_index_has_its_newer_form(tmp_path):
    writer = add_run(tmp_path, "1", [cell("fail parse")], finish=False)
    with history.History(Store(tmp_path).runs()) as first:
        writer.add(cell("pass"))
        writer.finish()
        history.History(Store(tmp_path).runs())
        assert [each.outcome for each in first.results(record.newest for record in first.records())] == ["fail"]


def test_a_run_that_is_damaged_later_is_still_reported(generated):
    path = generated.store.runs()[1].path
    write_lines(path, [*read_lines(path), b'{"cell":{"case":1}}\n'])
    with pytest.raises(InputError, match=f"{path.name}: a result is damaged"):
        newest_night(generated.store.root)


def test_clean_removes_the_copies_of_old_results_from_the_index(tmp_path):
    add_run(tmp_path, "1", [cell("pass", case="kept"), *[cell("pass")] * 9])
    for name in "234":
        add_run(tmp_path, name, [cell("pass")])
    clean_store(tmp_path, 1, None, dry_run=False)
    with closing(sqlite3.connect(tmp_path / ".index" / "index.sqlite")) as database:
        blocks = database.execute("SELECT run FROM entries WHERE name LIKE 'block-%' ORDER BY run").fetchall()
    assert blocks == [(b"1",), (b"3",), (b"4",)]


def test_the_index_is_not_committed_published_or_merged(generated, tmp_path):
    root = generated.store.root
    subprocess.run(["git", "init", "-q", root], check=True)
    listed = subprocess.run(["git", "ls-files", "-o", "--exclude-standard"], cwd=root, capture_output=True, check=True)
    assert {line.partition(b"/")[0] for line in listed.stdout.splitlines()} == {b"runs"}
    assert not list(write_site(generated.store, {}).parent.rglob("*.sqlite*"))
    merge([root], Store(tmp_path / "merged"))
    assert [path.name for path in (tmp_path / "merged").iterdir()] == ["runs"]
    assert sorted(os.listdir(tmp_path / "merged" / "runs")) == sorted(os.listdir(root / "runs"))


def test_a_folder_of_loose_runs_gets_no_index(generated, tmp_path):
    loose = shutil.copytree(generated.store.folder, tmp_path / "download" / "loose")
    assert newest_night(loose).changes() == newest_night(generated.store.root).changes()
    assert not list(loose.parent.rglob(".index"))
