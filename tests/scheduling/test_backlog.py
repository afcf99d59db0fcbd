from hypothesis import given
from hypothesis import strategies as st

from trtmatrix.running.backlog import SHORT_SECONDS, Backlog

CELLS = st.lists(st.tuples(st.sampled_from(["Abs", "Cos", "Exp"]), st.floats(0, 2 * SHORT_SECONDS)), max_size=30)


def filled(cells):
    backlog = Backlog()
    for number, (operator, seconds) in enumerate(cells):
        backlog.add(str(number), (operator,), seconds)
    return backlog


@given(CELLS, st.integers(1, 4), st.randoms(use_true_random=False))
def test_each_cell_starts_once_and_the_long_ones_first(cells, jobs, rng):
    backlog, running, started = filled(cells), [], []
    while backlog:
        if len(running) == jobs:
            backlog.end(running.pop(rng.randrange(jobs)))
        running.append(backlog.take())
        started.append(int(running[-1]))
    assert sorted(started) == list(range(len(cells)))
    long = sorted((seconds for _, seconds in cells if seconds > SHORT_SECONDS), reverse=True)
    assert [cells[number][1] for number in started[: len(long)]] == long
    assert abs(backlog.seconds) < 1e-6


def test_workers_keep_to_their_own_operators_until_there_are_no_others():
    backlog = filled([("Abs", 1), ("Abs", 1), ("Abs", 1), ("Cos", 1), ("Cos", 1)])
    assert [backlog.take(), backlog.take()] == ["0", "3"]
    backlog.end("3")
    assert backlog.take() == "4"
    backlog.end("0")
    assert backlog.take() == "1"
    backlog.end("4")
    assert backlog.take() == "2"
