"""Finding the known case of a failure. tests/report/test_questions.py checks that the site's search agrees."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.fake_results import attempt, cell
from support.project import ROOT
from trtmatrix.config.case import CaseFile
from trtmatrix.config.corpus import load_corpus
from trtmatrix.knowledge.known_issues import known_cases, message_rules
from trtmatrix.store.records import Observed

CORPUS = load_corpus([ROOT / "cases"]).files
NO_PLUGIN = "fail parse Plugin not found, are the plugin name, version, and namespace correct?"


def found(words, operators, release="tensorrt 8.5.3", cases=CORPUS, **fields):
    product, version = release.split()
    result = cell(attempt(words, **fields)).model_copy(update={"observed": Observed(product=product, version=version)})
    return [(each.case, each.same_message) for each in known_cases(result, operators, cases)]


def case_with(pattern, triggers=("Conv",)):
    known = {"product": "tensorrt", "stage": "build", "message": pattern, "evidence": "measured"}
    return CaseFile.model_validate({"title": "A case", "triggers": triggers, "expect": [known]})


def test_a_case_without_triggers_is_found_by_its_message():
    words = "fail parse ITransposeLayer: first input has type UInt8 but must have type FP4, FP8, Half"
    assert found(words, {"Transpose", "Cast"}, "tensorrt-rtx 1.6", operator="Transpose") == [("uint8-input", True)]


@pytest.mark.parametrize(
    ("words", "release"),
    [
        ("fail build node_NonZero_1 has no runners that implement it", "tensorrt-rtx 1.4"),
        ("fail parse NonZero plugin creator version 1 was not found", "tensorrt-rtx 1.7"),
    ],
)
def test_an_unrelated_operator_finds_no_case(words, release):
    assert found(words, {"Conv", "Gather", "NonZero"}, release) == [("nonzero", True)]


def test_a_message_that_any_operator_gets_needs_the_operator():
    assert found(NO_PLUGIN, {"IsInf", "Swish"}, operator="IsInf") == [("is-inf", True)]
    assert found(NO_PLUGIN, {"Gated", "IsInf"}, operator="Gated") == [("local-function", False)]
    assert found(NO_PLUGIN, {"Gated", "IsInf"}, "tensorrt 10.8", operator="Gated") == []


def test_wrong_numbers_suggest_a_case_only_on_its_releases():
    assert found("fail compare", {"Constant", "Relu"}, silent=True) == [("constant-value-int", False)]
    assert found("fail compare", {"Constant", "Relu"}, "tensorrt 10.8", silent=True) == []


@pytest.mark.parametrize(
    "pattern", [".", ".*", r"\w+", "[a-z ]{9,}", "error", "(?i)INTERNAL", "not supported", "(a very rare text)?", "a|"]
)
def test_a_loose_pattern_is_valid_and_finds_nothing(pattern):
    case = case_with(pattern)
    assert message_rules(case, case.expect[0]) == []
    assert found("fail build an internal error: that is not supported", {"Conv"}, cases={"loose": case}) == []


def test_only_the_loose_alternatives_of_a_pattern_are_left_out():
    case = case_with(r"(?i).|window (is|was) too large|kernel[|]volume")
    patterns = [rule.pattern for rule in message_rules(case, case.expect[0])]
    assert patterns == ["(?i)window (is|was) too large", "(?i)kernel[|]volume"]


@given(st.lists(st.text("abcdefg.*|()[]\\ ", max_size=14), min_size=1, max_size=3), st.text("abcdefg |", max_size=30))
def test_a_rule_never_matches_what_its_expectation_does_not(phrases, text):
    case = case_with("|".join(re.escape(f"{phrase} xyzzy_xyzzy") for phrase in phrases))
    rules = message_rules(case, case.expect[0])
    assert all(any(rule.matches(f"[E] {phrase} xyzzy_xyzzy") for rule in rules) for phrase in phrases)
    assert not any(rule.matches(text) for rule in rules)


def test_a_case_that_fails_for_another_cause_is_not_named_for_that_failure():
    words = "fail parse getPluginCreator could not find plugin: Attention version: 1"
    names = [name for name, _ in found(words, {"Attention"}, "tensorrt 8.6.0", operator="Attention")]
    assert any(each.other_cause for each in CORPUS["attention-constant-key"].expect)
    assert names == ["attention-operator"]
