"""Ranges, upgrades and operator support: the conclusions that the report shows."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.fake_store import TACTICS_OFF, attempt, result, suite_result, timed, wrong
from trtmatrix.knowledge.case_summary import WorkaroundStatus, workaround_results
from trtmatrix.knowledge.latency import slower_columns
from trtmatrix.knowledge.operator_support import operator_support
from trtmatrix.knowledge.version_ranges import ranges, short_version
from trtmatrix.verdict.comparison import shift
from trtmatrix.versions import release

VERDICTS = {
    "pass": attempt(),
    "built": attempt("built"),
    "ran": attempt("ran"),
    "parse": attempt("fail", "parse", "No importer for node Foo_1"),
    "other": attempt("fail", "parse", "Bad axis"),
    "crash": attempt("crash", "run", signal="SIGSEGV"),
    "wrong": wrong(),
    "error": attempt("error"),
    "skipped": attempt("skipped"),
}
RELEASES = ["8.5.1", "8.5.2", "8.5.3", "8.6.0", "8.6.1", "10.0.1", "10.1.0", "10.2.0", "10.3.0"]
KNOWN = {"tensorrt": [release(version) for version in RELEASES]}


def on(version, word, **fields):
    return result("a", f"trt-{version}", VERDICTS[word], **fields)


def summaries(results, product="tensorrt", known=KNOWN):
    return [each.summary for each in ranges(results, known) if each.conditions.product == product]


@pytest.mark.parametrize(
    ("words", "summary"),
    [
        ("parse parse parse pass", "fails at parse on 8.5.1 to 8.5.3; passes on 8.6.0"),
        ("pass - pass pass", "passes on 8.5.1 and 8.5.3 to 8.6.0"),
        ("pass error pass skipped pass", "passes on 8.5.1, 8.5.3 and 8.6.1"),
        ("parse other", "fails at parse on 8.5.1; fails at parse on 8.5.2"),
        ("wrong built pass", "is silently wrong on 8.5.1; builds on 8.5.2; passes on 8.5.3"),
        ("- - - - pass pass pass", "passes on 8.6.1 and 10.0.1 to 10.1.0"),
    ],
)
def test_ranges(words, summary):
    results = [on(version, word) for version, word in zip(RELEASES, words.split(), strict=False) if word != "-"]
    assert summaries(results) == [summary]


def test_version_numbers_show_a_gap_that_no_catalogue_lists():
    assert summaries([on(version, "pass") for version in ("10.9", "10.10", "10.12")], known={}) == [
        "passes on 10.9 to 10.10 and 10.12"
    ]


@given(st.dictionaries(st.sampled_from(RELEASES), st.sampled_from(sorted(VERDICTS))))
def test_a_span_holds_only_tested_releases_with_its_verdict(words):
    found = ranges([on(version, word, exporter=None) for version, word in words.items()], KNOWN)
    spans = [span for each in found for span in each.spans]
    for span in spans:
        first, last = (RELEASES.index(short_version(span.versions[end])) for end in (0, -1))
        covered = RELEASES[first : last + 1]
        assert [VERDICTS[words[version]] for version in covered] == [span.last.verdict] * len(covered)
    assert sum(len(span.versions) for span in spans) == sum(
        VERDICTS[word].outcome.is_conclusive for word in words.values()
    )


@pytest.mark.parametrize("other", [{"settings": TACTICS_OFF}, {"gpu": "T4"}, {"exporter": "torch-2.4"}, {"opset": 18}])
def test_other_conditions_get_a_range_of_their_own(other):
    assert summaries([on("8.5.3", "parse"), on("8.6.0", "pass", **other)]) == [
        "fails at parse on 8.5.3",
        "passes on 8.6.0",
    ]


def test_each_product_is_judged_by_its_own_side():
    bad_export = attempt("fail", "verify", "y differs", silent=True)
    results = [
        on("8.6.0", "pass", exporter="torch-2.3", export=bad_export),
        on("8.6.0", "pass", exporter="torch-2.4"),
        on("8.6.0", "pass", exporter="torch-2.5", facts={"missing_triggers": ("Foo",)}),
    ]
    assert summaries(results, "torch") == ["is silently wrong on 2.3.0; passes on 2.4.0; lacks the trigger on 2.5.0"]
    assert summaries(results) == ["is given a wrong export on 8.6.0", "passes on 8.6.0", "lacks the trigger on 8.6.0"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("pass", "wrong", "breaks"),
        ("built", "parse", "breaks"),
        ("built", "wrong", "unknown"),
        ("parse", "built", "fixed"),
        ("crash", "built", "unknown"),
        ("crash", "ran", "fixed"),
        ("wrong", "ran", "unknown"),
        ("wrong", "pass", "fixed"),
        ("parse", "wrong", "fails-on-both"),
        ("pass", "pass", "holds"),
        ("pass", "built", "unchecked"),
        ("parse", "skipped", "unknown"),
    ],
)
def test_shifts(old, new, expected):
    assert shift(VERDICTS[old], VERDICTS[new]) == expected


def test_slower_needs_the_same_gpu_and_more_than_noise():
    results = [
        result("a", "trt-8.5.1", timed(1.0)),
        result("a", "trt-8.5.2", timed(1.05)),
        result("a", "trt-8.5.3", timed(1.12)),
        result("a", "trt-8.6.0", timed(9.0), gpu="T4"),
    ]
    assert slower_columns(results) == {results[0].cell: ["trt-8.5.3"]}


def test_a_workaround_counts_only_where_it_got_past_the_failure():
    own = [on("8.5.1", "wrong"), on("8.5.2", "wrong"), on("8.5.3", "parse"), on("8.6.0", "parse"), on("8.6.1", "pass")]
    tried = [on("8.5.1", "pass", opset=11), on("8.5.2", "built"), on("8.5.3", "other"), on("8.6.1", "pass")]
    assert [each.status for each in workaround_results(own, tried)] == [
        WorkaroundStatus.WORKS,
        WorkaroundStatus.UNTESTED,
        WorkaroundStatus.FAILS,
        WorkaroundStatus.UNTESTED,
    ]


@pytest.mark.parametrize(
    ("tests", "level", "realistic_only"),
    [
        (["pass", "pass"], "supported", 0),
        (["parse pass"], "supported", 1),
        (["pass", "built"], "unchecked", 0),
        (["ran"], "unchecked", 0),
        (["pass", "parse parse"], "partial", 0),
        (["pass", "parse wrong"], "wrong", 0),
        (["wrong pass"], "wrong", 0),
        (["parse", "crash"], "unsupported", 0),
        (["parse skipped", "error"], "untested", 0),
    ],
)
def test_operator_levels(tests, level, realistic_only):
    """Each test is given as written and then, if it has one, as its realistic variant."""
    results = [
        suite_result(f"test_{number}", "Foo", "trt-8.6.0", VERDICTS[word], variant=variant)
        for number, test in enumerate(tests)
        for word, variant in zip(test.split(), ("default", "realistic"), strict=False)
    ]
    found = operator_support([*results, suite_result("test_expanded", None, "trt-8.6.0", wrong())])
    assert list(found) == ["Foo"]
    (support,) = found["Foo"].values()
    assert (support.level, sum(test.realistic_only for test in support.tests)) == (level, realistic_only)


def test_half_a_run_of_the_suite_leaves_tests_untested():
    whole = [
        suite_result("test_a", "Foo", "rtx-1.7", VERDICTS["parse"]),
        suite_result("test_a", "Foo", "rtx-1.7", VERDICTS["built"], variant="realistic"),
        suite_result("test_b", "Foo", "rtx-1.7", VERDICTS["built"]),
    ]
    _, half = operator_support([*whole, suite_result("test_a", "Foo", "rtx-1.4", VERDICTS["parse"])])["Foo"].values()
    assert (half.level, half.counts) == ("untested", {"untested": 2})


@pytest.mark.parametrize(
    ("realistic", "expected"), [("pass", True), ("built", False), ("parse", False), ("wrong", False)]
)
def test_wrong_only_as_written_needs_the_realistic_variant_to_pass(realistic, expected):
    variants = {"default": "wrong", "realistic": realistic}
    results = [
        suite_result("test_a", "Foo", "trt-8.6.0", VERDICTS[word], variant=variant)
        for variant, word in variants.items()
    ]
    (support,) = operator_support(results)["Foo"].values()
    assert (support.level, support.wrong_only_as_written) == ("wrong", expected)


@pytest.mark.parametrize(
    ("target", "word", "missing", "level"),
    [
        ("trt-8.6.0", "pass", (), "partial"),
        ("trt-8.6.0", "wrong", (), "unsupported"),
        ("trt-8.6.0", "pass", ("Foo",), "unsupported"),
        ("trt-8.5.3", "pass", (), "unsupported"),
    ],
)
def test_an_operator_is_not_unsupported_where_a_case_shows_it_to_work(target, word, missing, level):
    case = result("uses-foo", target, VERDICTS[word], facts={"triggers": ("Foo",), "missing_triggers": missing})
    (support,) = operator_support([suite_result("test_a", "Foo", "trt-8.6.0", VERDICTS["parse"]), case])["Foo"].values()
    assert support.level == level
    assert [part.level for part in support.by_type().values()] == ["unsupported"]


@pytest.mark.parametrize(
    ("stage", "settings", "level"),
    [("build", {}, "untested"), ("parse", {}, "unsupported"), ("build", {"optimization_level": 0}, "unsupported")],
)
def test_an_operator_is_untested_where_the_host_could_not_build_a_case_that_parses(stage, settings, level):
    case = result(
        "uses-foo", "rtx-1.4", attempt("skipped", stage), facts={"triggers": ("Foo",)}, case_settings=settings
    )
    (support,) = operator_support([suite_result("test_a", "Foo", "rtx-1.4", VERDICTS["parse"]), case])["Foo"].values()
    assert support.level == level
