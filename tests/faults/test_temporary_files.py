"""A temporary file is removed only if the process that made it has ended."""

import os
import subprocess
import sys
import time

from trtmatrix import tempfiles
from trtmatrix.store.records import Result
from trtmatrix.store.store import Store, read_lines, write_lines
from trtmatrix.verdict.attempt import Attempt

RESULT = Result(case="kept", target="t", attempts=(Attempt(outcome="pass", stage="compare"),))


def dead_owner():
    command = [sys.executable, "-c", "from trtmatrix import tempfiles; print(tempfiles.owner())"]
    return subprocess.check_output(command, text=True).strip()


def age(path):
    long_ago = time.time() - 2 * tempfiles.ABANDONED_AFTER.total_seconds()
    os.utime(path, (long_ago, long_ago))


def test_a_sweep_keeps_the_files_of_live_processes_other_hosts_and_users(tmp_path):
    place, pid, _ = tempfiles.owner().split("-")
    owners = {
        "dead": dead_owner(),
        "id-used-again": f"{place}-{pid}-1",
        "alive-for-long": tempfiles.owner(),
        "elsewhere": "0123abcd-1-1",
        "elsewhere-for-long": "0123abcd-1-1",
        "a-users-for-long": "notes",
    }
    for name, owner in owners.items():
        path = tmp_path / f".{name}-trtmatrix-{owner}-00000000"
        (path / "content").mkdir(parents=True)
        if name.endswith("for-long"):
            age(path)
    tempfiles.sweep(tmp_path)
    left = {path.name.partition("-trtmatrix")[0] for path in tmp_path.iterdir()}
    assert left == {".alive-for-long", ".elsewhere", ".a-users-for-long"}


def unfinished_run(store, owner_field):
    writer = store.begin()
    writer.add(RESULT)
    path = store.folder / f"{writer.header.id}.jsonl"
    path.write_text(path.read_text().replace(f',"owner":"{tempfiles.owner()}"', owner_field))
    return path


def test_a_run_that_names_no_owner_may_be_going_on_until_it_has_long_been_silent(tmp_path):
    store = Store(tmp_path)
    path = unfinished_run(store, "")
    store.begin().finish()
    assert path.exists()
    age(path)
    store.begin().finish()
    assert not path.exists()
    assert list(store.results()) == [RESULT]
    assert not store.runs()[0].is_complete()


def test_a_killed_runs_file_is_removed_only_if_its_compressed_form_has_every_line(tmp_path):
    store = Store(tmp_path)
    path = unfinished_run(store, f',"owner":"{dead_owner()}"')
    lines = list(read_lines(path))
    for copied, stays in ((lines[:1], True), (lines, False)):
        write_lines(path.with_suffix(".jsonl.xz"), copied)
        store.begin().finish()
        assert path.exists() is stays
    assert list(store.results()) == [RESULT]
