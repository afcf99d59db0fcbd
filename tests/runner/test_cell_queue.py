from hypothesis import given
from hypothesis import strategies as st

from trtmatrix.runner.column import SHORT_SECONDS, CellQueue

CELLS = st.lists(st.tuples(st.sampled_from(["Abs", "Cos", "Exp"]), st.floats(0, 2 * SHORT_SECONDS)), max_size=30)


def filled(cells):
    cell_queue = CellQueue()
    for number, (operator, seconds) in enumerate(cells):
        cell_queue.add(str(number), (operator,), seconds)
    return cell_queue


@given(CELLS, st.integers(1, 4), st.randoms(use_true_random=False))
def test_each_cell_starts_once_and_the_long_ones_first(cells, jobs, rng):
    cell_queue, running, started = filled(cells), [], []
    while cell_queue:
        if len(running) == jobs:
            cell_queue.end(running.pop(rng.randrange(jobs)))
        running.append(cell_queue.take())
        started.append(int(running[-1]))
    assert sorted(started) == list(range(len(cells)))
    long = sorted((seconds for _, seconds in cells if seconds > SHORT_SECONDS), reverse=True)
    assert [cells[number][1] for number in started[: len(long)]] == long
    assert abs(cell_queue.seconds) < 1e-6


def test_workers_keep_to_their_own_operators_until_there_are_no_others():
    cell_queue = filled([("Abs", 1), ("Abs", 1), ("Abs", 1), ("Cos", 1), ("Cos", 1)])
    assert [cell_queue.take(), cell_queue.take()] == ["0", "3"]
    cell_queue.end("3")
    assert cell_queue.take() == "4"
    cell_queue.end("0")
    assert cell_queue.take() == "1"
    cell_queue.end("4")
    assert cell_queue.take() == "2"
