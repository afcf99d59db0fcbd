import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtmatrix.enums import Outcome, Stage
from trtmatrix.errors import InputError
from trtmatrix.store.records import Result
from trtmatrix.store.store import Store
from trtmatrix.verdict.attempt import Attempt

attempts = st.builds(
    Attempt,
    outcome=st.sampled_from(Outcome),
    stage=st.none() | st.sampled_from(Stage),
    message=st.text(),
    log=st.text(),
    error=st.none() | st.floats(0, 1e30),
)
results = st.builds(Result, case=st.text(min_size=1), target=st.text(), attempts=st.tuples(attempts))


def some_result(case):
    return Result(case=case, target="t", attempts=(Attempt(outcome="pass", stage="compare"),))


@given(written=st.lists(results, max_size=4), finished=st.booleans())
def test_results_come_back_as_they_went_in(tmp_path_factory, written, finished):
    store = Store(tmp_path_factory.mktemp("store"))
    writer = store.begin()
    for result in written:
        writer.add(result)
    if finished:
        writer.finish()
    assert list(store.results()) == written
    assert store.runs()[0].is_complete() is finished


def test_a_kill_at_any_byte_loses_only_the_result_being_written(tmp_path):
    store = Store(tmp_path)
    writer = store.begin()
    writer.add(some_result("first"))
    path = store.runs()[0].path
    settled = path.stat().st_size
    writer.add(some_result("second"))
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        assert [result.case for result in store.results()] == (["first"] if size >= settled else [])


def test_a_store_from_a_newer_release_is_refused_by_name(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "x.jsonl").write_text('{"format":99,"run":{}}\n')
    with pytest.raises(InputError, match=r"x\.jsonl has format 99"):
        Store(tmp_path).runs()


def test_a_damaged_run_is_named(tmp_path):
    store = Store(tmp_path)
    writer = store.begin()
    writer.add(some_result("only"))
    writer.finish()
    path = store.runs()[0].path
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="cut short or damaged"):
        list(store.results())
