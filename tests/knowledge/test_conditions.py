"""Conditions are derived from results, and predictions from conditions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.fake_store import H100, attempt, result
from support.fake_sweep import BUILT, MODELS, PASS, REDUCTION, WINDOW, WRONG, refused, swept, wrong_reductions
from trtmatrix.knowledge.conditions import Clause, Conditions
from trtmatrix.knowledge.derive_conditions import derive_conditions
from trtmatrix.knowledge.documented import contradictions, listing_of
from trtmatrix.knowledge.prediction import combined, measured_target, predict_node

PLAIN = {"the type": "float", "the rank": 2, REDUCTION: "none"}


def sentences(results, operator="ScatterND"):
    return [each.text for each in derive_conditions(results).by_operator.get(operator, ())]


def test_a_model_that_is_refused_for_its_type_does_not_blur_another_condition():
    assert sentences(swept(wrong_reductions)) == [
        "silently wrong when the value of `reduction` is not none",
        "refused when the type is int16",
    ]


def test_a_limit_is_the_smallest_value_that_failed():
    sizes = (4, 9, 10_000, 99_856, 100_000, 102_400)
    models = [{"the type": dtype, WINDOW: size} for size in sizes for dtype in ("float", "float16")]
    results = swept(lambda each: refused() if each[WINDOW] >= 100_000 else PASS, models=models)
    assert sentences(results) == ["refused when the number of elements in the window is 100,000 or more"]


def test_one_odd_failure_is_no_condition():
    assert sentences(swept(lambda each: WRONG if each is MODELS[5] else PASS)) == []


def test_a_few_lucky_passes_do_not_hide_wrong_numbers():
    conditions = derive_conditions(
        swept(lambda each: WRONG if each[REDUCTION] == "add" and each is not MODELS[5] else PASS)
    )
    [condition] = conditions.by_operator["ScatterND"]
    evidence = condition.evidence["rtx-1.6"]
    assert (condition.when, evidence.failed, evidence.tried) == ("when the value of `reduction` is add", 14, 15)


@given(st.sampled_from(MODELS), st.sets(st.sampled_from(list(PLAIN)), max_size=2), st.sampled_from([refused(), WRONG]))
def test_a_planted_condition_is_predicted_for_exactly_its_models(example, names, failure):
    def fails(features):
        return all(features[name] == example[name] for name in names)

    conditions = derive_conditions(swept(lambda each: failure if fails(each) else PASS))
    predicted = [predict_node(conditions, "rtx-1.6", "ScatterND", each).verdict for each in MODELS]
    assert [each in ("fail", "wrong") for each in predicted] == list(map(fails, MODELS))
    assert Conditions.model_validate_json(conditions.model_dump_json(exclude_defaults=True)) == conditions


def test_releases_share_a_condition_that_a_small_sample_confirms():
    sample = [MODELS[0], MODELS[5]]
    conditions = derive_conditions([*swept(wrong_reductions), *swept(wrong_reductions, "trt-8.6.0", sample)])
    assert list(conditions.by_operator["ScatterND"][0].evidence) == ["trt-8.6.0", "rtx-1.6"]


def sample_with_one_scalar(operator, scalars_type):
    """The type of the scalar occurs in no other model, so the type fits the failure as well as the rank does."""
    models = [{"the type": "float", "the rank": rank} for rank in (1, 2, 3)]
    models.append({"the type": scalars_type, "the rank": 0})
    return swept(lambda each: PASS if each["the rank"] else refused("bad input"), models=models, operator=operator)


def test_a_small_sample_does_not_guess_between_two_explanations():
    assert sentences(sample_with_one_scalar("Sum", "int32"), "Sum") == [
        "refused when the type is int32 and the rank is 0"
    ]


def test_another_operator_with_the_same_message_decides_between_two_explanations():
    results = [*sample_with_one_scalar("Sum", "int32"), *sample_with_one_scalar("Max", "float")]
    assert sentences(results, "Sum") == sentences(results, "Max") == ["refused when the rank is 0"]


@pytest.mark.parametrize(("count", "expected"), [(1, []), (2, []), (3, ["refused in every form tried"])])
def test_a_run_that_stopped_early_does_not_condemn_an_operator(count, expected):
    assert sentences(swept(lambda each: refused(), models=MODELS[:count])) == expected


def test_a_missing_operator_stays_known_when_the_sweep_has_other_settings():
    missing = attempt("fail", "parse", "Plugin not found", unsupported=("DFT",))
    test = result("onnx/test_dft", "rtx-1.6", missing, facts={"triggers": ("DFT",)}, suite="onnx", gpu=H100)
    sweep = [each.model_copy(update={"settings": {"optimization_level": 0}}) for each in swept(wrong_reductions)]
    assert sentences([test, *sweep], "DFT") == ["refused in every form tried"]


@pytest.mark.parametrize(
    ("operator", "features", "verdict", "reason"),
    [
        ("ScatterND", PLAIN, "ok", ""),
        ("ScatterND", PLAIN | {REDUCTION: "add"}, "wrong", ""),
        ("ScatterND", PLAIN | {REDUCTION: "add", "the type": "int16"}, "fail", ""),
        ("ScatterND", PLAIN | {REDUCTION: "min"}, "unknown", "when the value of `reduction` is min"),
        ("ScatterND", PLAIN | {"the rank": 9}, "unknown", "when the rank is 9"),
        (
            "ScatterND",
            {"the type": "float", "`reduction`": "given"},
            "unknown",
            "does not show whether it is silently wrong",
        ),
        ("Relu", PLAIN, "unknown", "no model with this operator"),
    ],
)
def test_only_what_was_measured_is_predicted(operator, features, verdict, reason):
    found = predict_node(derive_conditions(swept(wrong_reductions)), "rtx-1.6", operator, features)
    assert (found.verdict, reason in found.reason) == (verdict, True)


def test_a_release_that_only_builds_is_not_called_ok_where_the_one_before_is_wrong():
    conditions = derive_conditions([*swept(wrong_reductions), *swept(lambda _: BUILT, "rtx-1.7", runs=False)])
    plain, added = (
        predict_node(conditions, "rtx-1.7", "ScatterND", PLAIN | {REDUCTION: each}) for each in ("none", "add")
    )
    assert (plain.verdict, added.verdict) == ("ok", "unknown")
    assert "on rtx-1.6 it is silently wrong" in added.reason


def test_a_model_ends_at_its_earliest_failure():
    conditions = derive_conditions(swept(wrong_reductions))
    changes = ({}, {"the rank": 9}, {REDUCTION: "add"}, {"the type": "int16"})
    nodes = [predict_node(conditions, "rtx-1.6", "ScatterND", PLAIN | each) for each in changes]
    assert [combined("rtx-1.6", nodes[:count]) for count in (1, 2, 3, 4)] == ["ok", "unknown", "wrong", "fail"]


def test_a_release_is_found_by_its_product_and_version():
    conditions = derive_conditions(swept(wrong_reductions))
    asked = [("tensorrt-rtx", "1.6.1.120"), ("tensorrt-rtx", "1.6.1"), ("tensorrt", "1.6.1"), ("tensorrt-rtx", "")]
    assert [measured_target(conditions, *each) for each in asked] == ["rtx-1.6", "rtx-1.6", None, None]


def test_an_operator_that_the_parser_lacks_is_known_from_onnxs_tests():
    verdict = attempt("fail", "parse", "Plugin not found", unsupported=("Det", "Other"))
    results = [result("onnx/test_det", "trt-8.5.3", verdict, exporter=None, facts={"triggers": ("Det",)}, suite="onnx")]
    assert (sentences(results, "Det"), sentences(results, "Other")) == (["refused in every form tried"], [])


def test_an_omitted_input_meets_no_clause_about_its_values():
    clause = Clause(feature="the largest value of `steps`", relation=">=", values=(2,))
    asked = [{"`steps`": "omitted"}, {"`steps`": "a run-time input"}, {clause.feature: 3}]
    assert [clause.holds(each) for each in asked] == [False, None, True]


def test_the_documents_give_the_first_release_and_measurements_can_contradict_them():
    versions = ("8.5.3.1", "10.16.1.11", "11.0.0.114")
    assert [listing_of("Swish").covers(each) for each in versions] == [False, False, True]
    assert (listing_of("LayerNormalization").since, listing_of("Col2Im").since) == ("8.6", None)
    results = [*swept(wrong_reductions, "trt-8.6.0"), *swept(wrong_reductions, "trt-8.6.0", operator="Col2Im")]
    conditions = derive_conditions([*results, *swept(wrong_reductions)])
    assert dict(contradictions("Col2Im", conditions)) == {"trt-8.6.0": "It is not listed, but it works."}
    assert [(name, "silently wrong" in text) for name, text in contradictions("ScatterND", conditions)] == [
        ("trt-8.6.0", True)
    ]


def on_a_sample(results):
    """Return the conditions of `results`, beside a release that ran many more models."""
    return derive_conditions([*swept(lambda each: PASS, operator="Neg"), *results])


def test_a_sample_explains_a_message_about_types_by_types_only():
    def verdict(features):
        return refused("unknown type") if features["the type"] == "bfloat16" else PASS

    plain = [{"the type": dtype, "the rank": 4} for dtype in ("float", "bfloat16")]
    results = [each for name in ("Abs", "Cos", "Exp", "Sin") for each in swept(verdict, "trt-8.6.0", plain, name)]
    tied = [plain[0], {"the type": "bfloat16", "the rank": 5}]
    results += swept(verdict, "trt-8.6.0", tied, "GridSample") + swept(verdict, "trt-8.6.0", plain[1:] * 3, "RoiAlign")
    results += swept(lambda each: PASS if each["the rank"] == 4 else refused("rank"), operator="GridSample")
    found = on_a_sample(results).by_operator
    assert [each.when for each in found["GridSample"] if "trt-8.6.0" in each.evidence] == ["when the type is bfloat16"]
    assert not found.get("RoiAlign")


def test_one_failure_in_a_sample_does_not_condemn_its_rank():
    assert sentences(sample_with_one_scalar("Max", "float"), "Max") == []


def test_a_sample_is_not_trusted_where_onnx_tests_are_wrong():
    models = [{"the opset": 13}, {"the opset": 18}]
    test = swept(lambda each: WRONG, "trt-8.6.0", [{}], "ReduceMax")[0]
    export = test.export.model_copy(update={"opset": 18})
    test = test.model_copy(update={"case": "onnx/test_reduce_max", "suite": "onnx", "export": export})
    conditions = on_a_sample([*swept(lambda each: PASS, "trt-8.6.0", models, "ReduceMax"), test])
    assert [predict_node(conditions, "trt-8.6.0", "ReduceMax", each).verdict for each in models] == ["ok", "unknown"]


@pytest.mark.parametrize(("seen", "verdict"), [("omitted", "unknown"), ("constant", "ok"), ("a run-time input", "ok")])
def test_a_constant_input_is_known_to_work_only_if_that_input_was_given(seen, verdict):
    conditions = derive_conditions(swept(lambda each: PASS, models=[{"`axes`": seen}]))
    assert predict_node(conditions, "rtx-1.6", "ScatterND", {"`axes`": "constant"}).verdict == verdict
