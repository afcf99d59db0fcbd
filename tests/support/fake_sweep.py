"""Fake results of the operator sweep. None is a measurement."""

import itertools

from support.fake_store import H100, attempt, result

REDUCTION, WINDOW = "the value of `reduction`", "the number of elements in the window"
#: Sixty models of one operator.
MODELS = [
    {"the type": dtype, "the rank": rank, REDUCTION: reduction}
    for dtype, rank, reduction in itertools.product(
        ("float", "float16", "int16"), range(1, 6), ("none", "add", "mul", "max")
    )
]
PASS, BUILT, WRONG = attempt(), attempt("built"), attempt("fail", "compare", "y is wrong by 96%", silent=True)


def refused(message="it is not supported"):
    return attempt("fail", "parse", message)


def swept(verdict_of, target="rtx-1.6", models=MODELS, operator="ScatterND", *, runs=True):
    """Return a result for each model, with the verdict that `verdict_of` gives for its features."""
    results = []
    for number, features in enumerate(models):
        facts = {"triggers": (operator,), "features": features}
        name, gpu = f"operators/{operator}-{number:06}", H100 if runs else None
        made = result(
            name, target, verdict_of(features), exporter=None, facts=facts, suite="operators", gpu=gpu, opset=None
        )
        observed = made.observed.model_copy(update={"reach": attempt("pass" if runs else "built").stage})
        results.append(made.model_copy(update={"observed": observed}))
    return results


def wrong_reductions(features):
    if features["the type"] == "int16":
        return refused("Unsupported ONNX data type: INT16")
    return PASS if features[REDUCTION] == "none" else WRONG
