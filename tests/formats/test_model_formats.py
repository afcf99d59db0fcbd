"""The Markdown, JUnit and JSON of `check` and `upgrade`, from fake results."""

import json
from collections import defaultdict
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from support.fake_results import VERDICTS, attempt, cell
from trtmatrix.config.entries import Target
from trtmatrix.enums import Stage
from trtmatrix.formats.model_json import upgrade_json
from trtmatrix.formats.model_junit import check_junit, upgrade_junit
from trtmatrix.formats.model_markdown import check_markdown, upgrade_markdown
from trtmatrix.knowledge.expectations import judge
from trtmatrix.runner.column import ColumnState
from trtmatrix.runner.matrix import Plan, Summary
from trtmatrix.store.records import Observed
from trtmatrix.workflows.check import CheckResult
from trtmatrix.workflows.engines import Engines
from trtmatrix.workflows.upgrade import judge_upgrade

PIECES = ["<b>", "]]>", "&", "`", "``", "|", "\\", "[x](y)", "*", "\n", "# ", "\x00", "\x1b[31m", "\ud800", "@a", "{}"]
awkward_text = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


def upgraded(models, names=("old", "new"), *, reach="compare", require="compare", undone=0):
    """`models` has the old verdict and the new one of each model. None is a failed export."""
    targets = [Target.model_construct(name=name) for name in names]
    results = [
        cell(verdict, case=case, target=name) if verdict else cell(export="fail export", case=case, target=name)
        for case, verdicts in models.items()
        for name, verdict in zip(names, verdicts, strict=True)
    ]
    columns = [ColumnState(None, target, set(), Observed(reach=reach)) for target in targets]
    judgements = [judge(result, ()) for result in results]
    summary = Summary(Plan([], targets, require=Stage(require)), "run", columns, results, judgements, [], undone)
    checked = CheckResult(
        summary=summary,
        exit_code=summary.exit_code,
        problems=[],
        not_applied=[],
        models=list(models),
        known_cases=defaultdict(list),
        grids=[],
        has_unfinished_grids=False,
        engines=Engines({}),
    )
    return judge_upgrade(checked, *targets)


def junit_tags(text):
    cases = ElementTree.fromstring(text).iter("testcase")
    return {case.get("name"): [each.tag for each in case if each.tag != "system-out"] for case in cases}


@pytest.mark.parametrize(
    ("verdicts", "keys", "code", "tags"),
    [
        (("pass", "pass"), {}, 0, []),
        (("fail parse", "pass"), {}, 0, []),
        (("fail parse", "fail parse"), {}, 0, ["skipped"]),
        (("pass", "fail compare"), {}, 1, ["failure"]),
        (("built", "fail build"), {"reach": "build"}, 1, ["failure"]),
        (("built", "built"), {"reach": "build"}, 3, ["skipped"]),
        (("built", "built"), {}, 3, ["skipped"]),
        (("fail parse", "built"), {"reach": "build", "require": "build"}, 0, ["skipped"]),
        ((None, None), {}, 3, ["skipped"]),
        (("error", "pass"), {}, 3, ["error"]),
        (("skipped", "fail parse"), {}, 3, ["skipped"]),
    ],
)
def test_only_a_regression_fails_and_only_a_pass_passes(verdicts, keys, code, tags):
    result = upgraded({"m": verdicts}, **keys)
    assert (result.exit_code, junit_tags(upgrade_junit(result))) == (code, {"m (fp32)": tags})
    for text in (upgrade_markdown(result), check_markdown(result.checked)):
        assert ("`built` is not a pass" in text) == ("built" in verdicts)


@given(st.lists(st.tuples(st.sampled_from(VERDICTS), st.sampled_from(VERDICTS)), min_size=1, max_size=3))
def test_the_formats_agree_with_the_exit_code(verdicts):
    result = upgraded({f"m{number}": each for number, each in enumerate(verdicts)})
    kinds = [change["kind"] for change in json.loads(upgrade_json(result))["changes"]]
    signs = {"regressed" in kinds, "<failure" in upgrade_junit(result), "**Breaks**" in upgrade_markdown(result)}
    assert signs == {result.exit_code == 1}
    assert not result.ok or not {"error", "skipped"} & {word for each in verdicts for word in each}


def test_a_stopped_run_does_not_look_complete():
    result = upgraded({"m": ("pass", "pass")}, undone=2)
    assert result.exit_code == 3
    for text in (upgrade_junit(result), check_junit(result.checked)):
        assert junit_tags(text)["the run is complete"] == ["error"]
    for text in (upgrade_markdown(result), check_markdown(result.checked)):
        assert "incomplete" in text and "stopped" in text


@given(awkward_text)
def test_any_text_stays_text(text):
    failure = attempt("fail parse", message=text, log=text, node=text, operator=text, unsupported=[text], notes=[text])
    models = {text: ("built", failure), f"{text}2": (attempt("error", message=text, advice=text), "pass")}
    result = upgraded(models, (f"a{text}", f"b{text}"), reach="build")
    for markdown, width in ((upgrade_markdown(result), 4), (check_markdown(result.checked), 3)):
        tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
        inline = [child for token in tokens for child in token.children or ()]
        assert {child.type for child in inline} == {"text", "code_inline", "strong_open", "strong_close"}
        assert not set("<&|\\[@") & set("".join(child.content for child in inline if child.type == "text"))
        assert [token.type for token in tokens].count("th_open") == width
        assert "**fail at parse**" in [token.content for token in tokens]
    for junit in (upgrade_junit(result), check_junit(result.checked)):
        assert ElementTree.fromstring(junit.encode()).get("failures") == "1"


def test_many_models_fit_a_comment_and_keep_the_failures_and_the_warning():
    models = {f"{'a' * 250}-{number}": ("built", "built") for number in range(300)}
    models |= {f"{'z' * 250}-{number}": ("built", f"fail parse {'é' * 2000}") for number in range(30)}
    result = upgraded(models)
    for text in (upgrade_markdown(result), check_markdown(result.checked)):
        assert len(text.encode()) < 65_536
        assert "not a pass" in text and text.count("**fail at parse**") == 30 and "230 more rows" in text
