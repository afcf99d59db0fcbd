"""What an upgrade does to one export."""

import pytest
from hypothesis import given

from support.fake_results import any_cell, cell, timed
from trtmatrix.enums import Outcome
from trtmatrix.knowledge.upgrade import Effect, compare_pair, compare_targets


@pytest.mark.parametrize(
    ("old", "new", "effect"),
    [
        ("pass", "pass", "holds"),
        ("pass", "built", "unchecked"),
        ("pass", "fail compare", "breaks"),
        ("built", "crash build", "breaks"),
        ("fail compare", "pass", "fixed"),
        ("fail parse", "built", "fixed"),
        ("fail parse no importer", "fail parse no importer", "fails-on-both"),
        ("fail parse", "crash build", "different"),
        ("built", "fail compare", "unknown"),
        ("fail compare", "built", "unknown"),
        ("fail compare", "ran", "unknown"),
        ("pass", "error", "unknown"),
        ("skipped", "fail parse", "unknown"),
    ],
)
def test_effects(old, new, effect):
    assert compare_pair(cell(old), cell(new)).effect == effect


def test_a_model_that_fails_by_itself_is_not_fixed_but_can_still_break():
    wrong = {"export": "fail verify wrong"}
    assert compare_pair(cell("fail parse", **wrong), cell("pass", **wrong)).effect == "fails-on-both"
    assert compare_pair(cell("pass", **wrong), cell("fail parse", **wrong)).effect == "breaks"


def test_only_a_clear_slowdown_on_the_same_gpu_is_slower():
    assert compare_pair(timed(1), timed(2)).transition == "1 ms -> 2 ms (+100%)"
    for new in (timed(1.05), timed(0.5), timed(2, spread=2), timed(2, gpu="Other")):
        assert compare_pair(timed(1), new).effect == "holds"


def test_results_are_paired_by_export_and_gpu():
    old = [cell("pass", gpu="A"), cell("fail parse", gpu="B"), cell("pass", opset=13), cell("pass", case="alone")]
    new = [cell("pass", gpu="B"), cell("fail parse", gpu="A"), cell("pass", opset=13)]
    found = [(pair.effect, pair.after.gpu) for pair in compare_targets(old, new)]
    assert found == [("breaks", "A"), ("fixed", "B"), ("holds", None)]


@given(any_cell(), any_cell())
def test_no_effect_claims_more_than_was_measured(before, after):
    pair = compare_pair(before, after)
    assert compare_pair(after, after).effect not in (Effect.BREAKS, Effect.FIXED, Effect.SLOWER, Effect.DIFFERENT)
    if pair.effect is Effect.BREAKS:
        assert pair.new.outcome.is_failure and pair.old.cleared(pair.new.stage)
    if pair.effect is Effect.FIXED:
        assert after.outcome.is_success and pair.new.cleared(pair.old.stage)
    if pair.effect is Effect.HOLDS:
        assert pair.old.outcome is after.outcome is Outcome.PASS
