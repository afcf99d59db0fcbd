from hypothesis import given
from hypothesis import strategies as st

from trtmatrix.runner.executor import CellOptions
from trtmatrix.runner.retry import run_with_retries
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import failure_signature

ENDINGS = {
    "pass": Attempt(outcome="pass", stage="compare"),
    "wrong": Attempt(outcome="fail", stage="compare", silent=True),
    "rejected": Attempt(outcome="fail", stage="parse", message="no"),
    "crash": Attempt(outcome="crash", stage="build", signal="SIGSEGV"),
    "timeout": Attempt(outcome="timeout", stage="build"),
    "error": Attempt(outcome="error", stage="build"),
}


def attempts_for(*endings, previous=None):
    return attempts_from(
        iter(endings),
        CellOptions(previous_signature=failure_signature(ENDINGS[previous]) if previous else None),
    )


def attempts_from(script, options):
    """The first attempt is in a worker that has served other cells."""

    def attempt(fresh, alone):
        return ENDINGS[next(script)].model_copy(update={"fresh_worker": fresh, "notes": ("alone",) * alone})

    return run_with_retries(attempt, options, lambda attempt: attempt.outcome == "timeout")


def test_a_failure_seen_only_in_a_used_worker_is_flaky_and_not_blamed():
    made = attempts_for("wrong", "pass", "pass")
    assert (made.verdict.outcome, made.flaky) == ("pass", True)


def test_a_failure_that_comes_back_in_a_fresh_worker_counts():
    made = attempts_for("wrong", "pass", "wrong")
    assert (made.verdict.outcome, made.flaky) == ("fail", True)


def test_a_timeout_on_a_busy_gpu_is_not_conclusive():
    made = attempts_for("timeout", "pass")
    assert (made.verdict.outcome, made.flaky) == ("pass", False)


def test_a_timeout_on_a_busy_gpu_does_not_spoil_a_confirmation():
    made = attempts_for("pass", "timeout", "pass", previous="rejected")
    assert (made.verdict.outcome, made.flaky) == ("pass", False)


def test_a_failure_that_could_not_be_confirmed_is_an_error():
    assert attempts_for("wrong", "error", "error").verdict.outcome == "error"


def test_a_changed_verdict_is_confirmed_and_an_unchanged_one_is_not():
    assert len(attempts_for("rejected", "rejected", previous="pass").attempts) == 2
    assert len(attempts_for("pass", "pass", previous="rejected").attempts) == 2
    assert len(attempts_for("rejected", previous="rejected").attempts) == 1


@given(st.lists(st.sampled_from(list(ENDINGS)), min_size=6, max_size=6), st.none() | st.sampled_from(list(ENDINGS)))
def test_nothing_passes_that_failed_in_a_fresh_worker(endings, previous):
    made = attempts_for(*endings, previous=previous)
    fair = [each for each in made.attempts if each.fresh_worker and (each.outcome != "timeout" or each.notes)]
    if any(each.outcome.is_failure for each in fair):
        assert made.verdict.outcome.is_failure


@given(st.lists(st.sampled_from(list(ENDINGS)), min_size=6, max_size=6))
def test_confirming_in_a_later_run_gives_the_verdict_of_confirming_at_once(endings):
    script = iter(endings)
    made = attempts_from(script, CellOptions(defer_confirmation=True))
    if made.verdict.is_unconfirmed:
        made = attempts_from(
            script, CellOptions(deferred_attempt=made.verdict, previous_signature=failure_signature(made.verdict))
        )
    assert not made.verdict.is_unconfirmed
    if endings[0] in ("pass", "wrong", "rejected", "crash"):
        assert made == attempts_for(*endings)


def test_a_change_and_a_timeout_are_never_left_for_later():
    changed = attempts_from(
        iter(["wrong", "pass", "pass"]),
        CellOptions(defer_confirmation=True, previous_signature=failure_signature(ENDINGS["pass"])),
    )
    assert changed.verdict.outcome == "pass"
    assert attempts_from(iter(["timeout", "pass"]), CellOptions(defer_confirmation=True)).verdict.outcome == "pass"
