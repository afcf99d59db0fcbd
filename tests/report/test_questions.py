"""The seven questions that a visitor comes with, each asked from the front page in a real browser."""

import re
import shlex

import pytest
from playwright.sync_api import expect

from support.fake_store import NO_PLUGIN, REPORT, RTX, TRT
from support.project import ROOT
from trtmatrix.config.corpus import load_corpus
from trtmatrix.knowledge.known_issues import message_rules
from trtmatrix.store.store import Store


def row(page, name):
    return page.locator(".grid tbody tr").filter(has=page.locator("th", has_text=name)).first


def cell(page, name, target):
    return row(page, name).locator("td").nth([*TRT, *RTX].index(target))


def test_what_changed_since_last_night(visit):
    page = visit("index.html")
    items = page.locator(".changes > li")
    expect(items.locator("summary .chip")).to_have_text(["Regressed", "Slower", "Fixed", "Host error"])
    expect(items.first.locator("summary")).to_contain_text(
        re.compile(r"detector, segmenter\s+on trt-8.6.0.*2 cells", re.S)
    )

    items.first.locator("summary").click()
    items.first.locator(".lines li", has_text="segmenter").get_by_role("link", name="Pass").click()
    expect(page.locator(".notice")).to_contain_text("This is an earlier result")
    expect(page.locator(".log")).to_have_text("All is well")
    page.get_by_role("link", name="See the newest").click()
    expect(page.locator(".verdict")).to_contain_text("Fails at build on TensorRT 8.6.0")


def test_does_this_work_on_my_versions(visit):
    page = visit("index.html")
    expect(row(page, "layer-norm").locator("td")).to_have_text(["Fail parse"] * 3 + ["Pass"] + ["Built unchecked"] * 4)
    expect(cell(page, "detector", "trt-8.6.0")).to_have_text("Fail build new")
    expect(cell(page, "reduce-mean", "trt-8.5.1")).to_have_text("Wrong compare")
    expect(cell(page, "reduce-mean", "trt-8.5.2")).to_have_text("not run")
    expect(cell(page, "resnet", "rtx-1.4")).to_have_text("Skipped")
    expect(cell(page, "resnet", "rtx-1.7")).to_have_text("Built varies")
    expect(page.locator(".groups [data-group]")).to_have_text(
        ["TensorRT 3 tactic sources off · from torch-2.11", "TensorRT-RTX from torch-2.14"]
    )
    expect(page.locator(".releases th").first).to_have_text("8.5.1 trt-8.5.1 H100 2 Mar 2026")
    expect(page.locator(".grid")).not_to_contain_text("test_add")


def test_states_differ_in_icon_and_colour(visit):
    page = visit("index.html")
    style = "node => [getComputedStyle(node).backgroundColor, getComputedStyle(node.firstChild, '::before').maskImage]"
    passed, built, known, new = (
        page.locator(f".state{kind}").first.evaluate(style)
        for kind in (".pass", ".built", ".fail:not(.new)", ".fail.new")
    )
    assert len({passed[0], built[0], known[0], new[0]}) == 4
    assert len({passed[1], built[1], known[1]}) == 3


@pytest.mark.parametrize(
    ("label", "choice", "name", "target", "text"),
    [
        ("Exporter", "torch-2.14-dynamo", "big-pool", "rtx-1.7", "No trigger built"),
        ("Exporter", "torch-1.9", "big-pool", "rtx-1.7", "Fail export new"),
        ("Exporter", "torch-1.9", "reduce-mean", "trt-8.6.0", "Wrong compare"),  # No exporter has a part in it.
        ("Opset", "17", "resnet", "rtx-1.7", "Fail build new"),
        ("Precision", "fp16", "resnet", "rtx-1.6", "not run"),
        ("GPU", "no GPU", "layer-norm", "trt-8.6.0", "not run"),
    ],
)
def test_a_choice_changes_the_cells_and_lives_in_the_address(visit, label, choice, name, target, text):
    page = visit("index.html")
    page.get_by_role("combobox", name=label).select_option(label=choice)
    expect(cell(page, name, target)).to_have_text(text)
    expect(cell(visit("index.html?" + page.url.partition("?")[2]), name, target)).to_have_text(text)


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("q=LAYERNORM", ["LayerNormalization as one node", "decomposed"]),
        ("show=wrong", ["ReduceMean with axes as an input"]),
        ("show=differing&q=norm", ["LayerNormalization as one node"]),
        ("show=unexpected&track=TensorRT-RTX", ["A large pooling window", "ResNet-18"]),  # At opset 17.
        ("gpu=A100", []),  # A link from a time when there was one must not show another GPU's results.
    ],
)
def test_filters_leave_the_right_rows(visit, query, names):
    page = visit(f"index.html?{query}")
    expect(page.locator("#tally")).to_contain_text(f"{len(names)} of 7 rows")
    expect(page.locator(".grid tbody th a")).to_have_text(names)


def test_why_did_it_fail(visit):
    page = visit("index.html")
    cell(page, "layer-norm", "trt-8.5.3").get_by_role("link").click()
    verdict = page.locator(".verdict")
    for text in ("Fails at parse on TensorRT 8.5.3.1", NO_PLUGIN, "/norm/Norm_3", "This is a known failure"):
        expect(verdict).to_contain_text(text)
    expect(verdict.get_by_role("link", name="example/project#7")).to_have_attribute("href", REPORT)
    expect(page.locator(".stages li")).to_contain_text(["export 1.2 s", "verify", "parse fail", "build not reached"])
    expect(page.locator(".facts")).to_contain_text(re.compile("H100 80GB HBM3.*580.1.*2.11.0"))
    expect(page.locator(".log mark")).to_have_text(f"[E] {NO_PLUGIN}")
    page.locator(".log").scroll_into_view_if_needed()
    expect(page.locator(".log mark")).to_be_in_viewport()
    command = shlex.split(page.locator("#command").inner_text())
    assert command[:4] == ["trtmatrix", "run", "--case", "layer-norm/default"]
    assert "tactic_sources.CUDNN=false" in command

    page.go_back()
    cell(page, "reduce-mean", "trt-8.6.0").get_by_role("link").click()
    expect(page.locator(".verdict")).to_contain_text(re.compile(r"Silently wrong.*0\.26 \(26%\).*Tolerance0\.001"))


def test_since_when_and_what_do_i_do(visit):
    page = visit("index.html")
    page.get_by_role("link", name="LayerNormalization as one node").click()
    expect(page.locator(".span")).to_have_text(
        [
            "fails at parse on 8.5.1 to 8.5.3",
            "passes on 8.6.0",
            "builds on 1.4.0 to 1.7.1",
            "passes on 2.11.0 and 2.14.0",
        ]
    )
    workarounds = page.get_by_role("region", name="Workarounds")
    expect(workarounds.locator(".row")).to_have_text(["Works trt-8.5.1 trt-8.5.3", "Not tested trt-8.5.2"])
    known = page.get_by_role("region", name="Known failures").locator("li")
    expect(known).to_contain_text([re.compile(r"^\s*measured\s+TensorRT ≥8.5"), "reported, not measured"])
    expect(row(page, "torch-2.14").locator("td")).to_have_text(["Pass"] + ["not run"] * 4 + ["Built unchecked"] * 4)
    expect(page.locator("figcaption")).to_contain_text(["Difference", "Build time", "Latency", "History"])

    page = visit("cases/reduce-mean.html")
    expect(page.locator(".span").first).to_have_text("is silently wrong on 8.5.1 and 8.5.3 to 8.6.0")
    nights = visit("cases/big-pool.html").locator(".nights dl div", has_text="trt-8.6.0").get_by_role("img")
    assert [each.get_attribute("title").strip() for each in nights.all()] == [
        "1 Mar 2026: Crash build",
        "2 Mar 2026: Pass",
    ]


def test_is_it_safe_to_go_from_a_to_b(visit):
    page = visit("index.html")
    page.get_by_role("link", name="Upgrade").click()
    expect(page.locator("#answer")).to_have_text(
        "2 cells of 14 break from trt-8.5.3 to trt-8.6.0. Fixed: 2. Slower: 1."
    )
    expect(page.locator("#breaks summary b")).to_have_text(["detector, segmenter"])
    expect(page.locator("#fixed summary b")).to_have_text(["layer-norm", "big-pool"])
    expect(page.locator("#slower")).to_contain_text("1 ms → 1.5 ms (+50%)")

    page.get_by_role("button", name="Swap").click()
    expect(page.locator("#breaks summary b")).to_have_text(["layer-norm", "big-pool"])
    expect(page.locator("#slower")).to_have_count(0)

    page.get_by_role("combobox", name="To").select_option("rtx-1.7")
    page.reload()
    expect(page.locator("#answer")).to_contain_text("No breakage found")
    expect(page.locator("#unknown")).to_contain_text("reduce-mean")  # `built` does not fix wrong numbers.
    expect(page.locator("#fixed")).to_have_count(0)
    expect(visit("upgrade.html?from=trt-5").locator("#answer")).to_have_text("This report has no results from trt-5.")


def test_does_tensorrt_support_this_operator(visit):
    page = visit("index.html")
    page.get_by_role("link", name="Operators", exact=True).click()
    expect(page.locator(".grid tbody th")).to_have_text(["Add", "Det", "ScatterElements", "Squeeze"])
    expect(row(page, "Scatter").locator("td")).to_have_text(["Wrong in 1 of 1 in scatter_add"] * 2 + ["No 0 of 1"])
    expect(row(page, "Squeeze").locator("td")).to_have_text(["Yes 1 of 1 f32", "Yes 1 of 1 f32", "Builds 1 of 1 f32"])
    expect(row(page, "Add").locator("td").first).to_have_text("Some types 1 of 2 f32")

    page.get_by_role("combobox", name="Type").select_option("int8")
    expect(page.locator(".grid td")).to_have_text(["No 0 of 1"] * 3 + ["not tested"] * 9)
    page.locator(".grid td a").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Add on TensorRT")
    expect(page.get_by_role("region", name="ONNX's tests")).to_contain_text("No INT8")


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        (
            "[03/02/2024-10:11:12] [E] Error[10]: [optimizer.cpp::computeCosts::4051] Error Code 10: Internal Error "
            "(Could not find any implementation for node {ForeignNode[onnx::Where_7.../decoder/Add]}.)",
            ["A detector's head", "A segmenter's head"],
        ),
        ("plugin not found", ["LayerNormalization as one node"]),
        ("./run.sh: line 3: 4242 Segmentation fault (core dumped) trtexec", ["A large pooling window"]),
        ("The printer is not on fire", []),
    ],
)
def test_i_have_this_error_text(visit, text, titles):
    page = visit("index.html")
    page.get_by_label("Error text").fill(text)
    page.get_by_role("button", name="Find").click()
    expect(page.locator("#tally")).to_contain_text("result")
    expect(page.locator("#found .cards").first.locator("li b")).to_have_text(titles)
    assert "?" not in page.url  # A host would log the text.


def test_a_whole_log_finds_its_cause_and_errors_that_were_only_reported(visit):
    page = visit("search.html")
    noise = "\n".join(f"[I] Found a plugin for node {number}" for number in range(20))
    page.get_by_label("Error text").fill(f"{noise}\n[E] No importer registered for op: Mish\n{noise}")
    page.reload()
    expect(page.locator("#found section").locator("b")).to_have_text(["Det"])  # No known failure is about Mish.
    page.get_by_label("Error text").fill(f"{noise}\n[E] No importer registered for op: LayerNormalization\n{noise}")
    expect(page.locator("#found li").first).to_contain_text("reported, not measuredTensorRT ≥7, <8")


def test_the_search_page_applies_the_rules_for_known_cases_as_check_does(visit):
    cases = load_corpus([ROOT / "cases"]).files.values()
    rules = sorted({rule for case in cases for each in case.expect for rule in message_rules(case, each)})
    stored = (each.target_verdict for each in Store(ROOT / "reports").results() if not each.suite)
    texts = sorted({f"{each.message} {each.operator}" for each in stored if each and each.outcome.is_failure})
    texts += ["qwerty asdf", "Plugin not found", "[E] Error Code 1: output SIGSEGV"]
    search = "([rules, texts]) => texts.map((text) => matchPatterns(rules, text).map((rule) => rules.indexOf(rule)))"
    found = visit("search.html").evaluate(search, [[rule._asdict() for rule in rules], texts])
    assert found == [[index for index, rule in enumerate(rules) if rule.matches(text)] for text in texts]
    assert (sum(map(bool, found)) > 20, found[-3:]) == (True, [[], [], []])


def test_a_link_may_name_the_release_by_its_target_and_an_unknown_name_keeps_the_choice(visit):
    expect(visit("changes.html?release=trt-10.3").locator("#release-banner")).to_contain_text("TensorRT 10.3.0 was not")
    page = visit("changes.html?release=trt-99")
    expect(page.locator(".notice")).to_contain_text("no release named trt-99")
    expect(page.locator("#release")).to_have_value("tensorrt-10.3.0")
