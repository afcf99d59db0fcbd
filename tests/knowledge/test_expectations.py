import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtmatrix.config.case import Expectation
from trtmatrix.knowledge.expectations import Status, judge
from trtmatrix.store.records import ExportInfo, Observed, Result
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import normalized

GOOD_EXPORT = Attempt(outcome="pass", stage="verify")
REJECTED = Expectation(product="tensorrt", versions=">=8.5", stage="parse", message="Plugin not", evidence="measured")
WRONG = Expectation(product="tensorrt", stage="compare", error=(0.1, 0.5), evidence="measured")


def cell(
    outcome, stage, *, version="8.5.3.1", product="tensorrt", export=GOOD_EXPORT, missing=(), variant="default", **more
):
    return Result(
        case="c",
        variant=variant,
        target="t",
        observed=Observed(product=product, version=version),
        export=ExportInfo(verdict=export, missing_triggers=missing, versions={"torch": "2.0.1"}),
        attempts=(Attempt(outcome=outcome, stage=stage, **more),),
    )


@pytest.mark.parametrize(
    ("result", "expectation", "status"),
    [
        (cell("fail", "parse", message="Plugin not found"), REJECTED, Status.KNOWN_FAILURE),
        (cell("fail", "parse", message="Plugin not found", version="99.0"), REJECTED, Status.KNOWN_FAILURE),
        (cell("fail", "parse", message="another bug"), REJECTED, Status.UNEXPECTED_FAILURE),
        (cell("fail", "build", message="Plugin not found"), REJECTED, Status.UNEXPECTED_FAILURE),
        (cell("crash", "parse", message="Plugin not found"), REJECTED, Status.UNEXPECTED_FAILURE),
        (cell("fail", "parse", message="Plugin not found", version="8.4.1"), REJECTED, Status.UNEXPECTED_FAILURE),
        (
            cell("fail", "parse", message="Plugin not found", product="tensorrt-rtx"),
            REJECTED,
            Status.UNEXPECTED_FAILURE,
        ),
        (cell("fail", "parse", message="Plugin not found", variant="other"), REJECTED, Status.UNEXPECTED_FAILURE),
        (cell("built", "build"), REJECTED, Status.UNEXPECTED_PASS),
        (cell("built", "build", missing=("Op",)), REJECTED, Status.EXPECTED),
        (cell("error", "parse"), REJECTED, Status.UNTESTED),
        (cell("fail", "compare", error=0.26), WRONG, Status.KNOWN_FAILURE),
        (cell("fail", "compare", error=0.9), WRONG, Status.UNEXPECTED_FAILURE),
        (cell("pass", "compare"), WRONG, Status.UNEXPECTED_PASS),
        (cell("built", "build"), WRONG, Status.EXPECTED),
        (cell("ran", "run"), WRONG, Status.EXPECTED),
        (cell("pass", "compare"), WRONG.model_copy(update={"reproduces": False}), Status.EXPECTED),
    ],
)
def test_every_part_of_an_expectation_must_match(result, expectation, status):
    assert judge(result, [expectation]).status is status


def test_a_known_bad_export_does_not_hide_a_new_failure_of_the_target():
    known = Expectation(product="torch", versions="2.0", stage="verify", message="is wrong", evidence="measured")
    export = Attempt(outcome="fail", stage="verify", message="output 'y' is wrong")
    assert judge(cell("pass", "compare", export=export), [known]).status is Status.KNOWN_FAILURE
    judgement = judge(cell("crash", "build", export=export), [known])
    assert (judgement.status, judgement.attempt.stage) == (Status.UNEXPECTED_FAILURE, "build")


@given(st.integers(0, 9999), st.integers(1, 999), st.sampled_from(["/block{}/Conv", "Gather_{}", "node_add_{}"]))
def test_a_cause_is_the_same_whatever_the_node_and_the_line(number, line, node):
    message = "[file.cpp::check::{}] Error Code 9: Internal Error ({} has no runners that implement it)"
    assert normalized(message.format(line, node.format(number))) == normalized(message.format(1, "Other_1"))
    assert normalized(message.format(line, node.format(number))) != normalized(
        "Error Code 9: Internal Error (no tactic)"
    )


def test_a_myelin_shape_error_is_the_same_failure_in_a_subgraph():
    start = "Error Code 1: Myelin ([shape.cpp:175] Error during shape inference of y : f32[1, 512, __mye49087_proxy]"
    whole = f"{start} = resize(x), mode=nearest Error is: Resize shape dims should be non-negative)"
    part = f"{start.replace('49087', '80')}{{0, 1, 2}} = resize(d), mode=nearest Error is: Resize shape dims should)"
    assert normalized(whole) == normalized(part) != normalized(whole.replace("resize(", "slice("))
