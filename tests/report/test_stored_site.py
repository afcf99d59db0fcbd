"""What a visitor sees of the stored results under reports/, in a real browser."""

import json
import re
from functools import partial

import pytest
from playwright.sync_api import expect

from support.project import ROOT
from trtmatrix.config.corpus import load_corpus
from trtmatrix.report.site import write_site
from trtmatrix.store.store import Store

LAYER_NORM = "No importer registered for op: LayerNormalization"


@pytest.fixture(scope="module")
def stored_site(tmp_path_factory):
    root = tmp_path_factory.mktemp("stored")
    (root / "runs").symlink_to(ROOT / "reports/runs")
    return write_site(Store(root), load_corpus([ROOT / "cases"]).files).parent


@pytest.fixture
def go(visit, stored_site):
    return partial(visit, folder=stored_site)


def rows(page):
    return page.locator(".grid tbody tr")


def cell(page, row, target):
    """`row` is the end of the row's address."""
    columns = page.locator(".releases th:visible").evaluate_all("all => all.map(each => each.dataset.column)")
    line = rows(page).filter(has=page.locator(f"th a[href$='{row}']"))
    return line.locator("td").nth(next(at for at, key in enumerate(columns) if key.startswith(target)))


def search(go, text):
    page = go("search.html")
    expect(page.locator("#tally")).to_contain_text("distinct errors")
    # Playwright's own `fill` types a long text slowly.
    page.locator("#text").evaluate(
        "(field, text) => { field.value = text; field.dispatchEvent(new Event('input')) }", text
    )
    return page


@pytest.mark.parametrize("text", ["qwerty asdf zxcv", "Network must have at least one output"])
def test_an_error_that_no_case_gave_has_no_result(go, text):
    expect(search(go, text).locator("#found")).to_have_text(re.compile("^No case gave this error"))


def test_the_case_of_an_error_comes_first_and_once(go):
    links = search(go, LAYER_NORM).locator("#found li > p:first-child a")
    expect(links.first).to_have_attribute("href", "cases/layer-normalization.html")
    addresses = links.evaluate_all("all => all.map(each => each.href)")
    assert len(addresses) == len(set(addresses))


def test_the_error_in_the_middle_of_a_long_log_is_found_again_after_back(go):
    lines = [f"[V] [TRT] Registering tensor: t{number} for ONNX tensor: t{number}" for number in range(7000)]
    lines[3500] = f"[E] [TRT] {LAYER_NORM}"
    page = search(go, "\n".join(lines))
    first = page.locator("#found li a").first
    first.click()
    expect(page).to_have_url(re.compile("layer-normalization.html$"))
    page.go_back()
    expect(first).to_have_attribute("href", "cases/layer-normalization.html")
    assert page.locator("#text").input_value().count("\n") == 6999


def test_an_upgrade_compares_the_pytorch_cases_and_lists_what_it_leaves_out(go):
    page = go("upgrade.html?from=trt-8.5.3&to=rtx-1.7")
    expect(page.locator("#breaks summary b").first).to_contain_text(
        re.compile("(?=.*nms-detector)(?=.*torchvision-nms)")
    )
    page.locator("#left-out summary", has_text=re.compile("Cases.*rtx-1.7")).click()
    expect(page.locator("#left-out .lines")).to_contain_text(["torch-2.14-dynamo"])


def test_a_link_may_name_targets_without_their_settings_and_wording_is_no_difference(go):
    page = go("upgrade.html?from=trt-8.5.3&to=trt-8.6.0")
    expect(page.locator("#answer")).to_contain_text("on both trt-8.5.3 and trt-8.6.0")
    expect(page.locator("#fixed")).to_contain_text("layer-norm")
    assert int(re.search(r"\d+", page.locator("#different h2").inner_text())[0]) < 100


def test_crashes_of_different_operators_are_not_one_cause(go):
    page = go("upgrade.html?from=trt-8.6.0&to=rtx-1.7")
    expect(page.locator("#fixed")).to_be_visible()
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    crashes = page.locator(".shifts > li").filter(has=page.locator(".lines .crash"))
    expect(crashes.filter(has_text="test_attention")).not_to_have_count(0)
    assert crashes.filter(has_text="test_attention").count() < 5
    expect(crashes.filter(has_text="test_attention").filter(has_text=re.compile("grid.?sample"))).to_have_count(0)


def test_a_workaround_keeps_its_condition(go):
    works = go("cases/robust-video-matting.html").locator("#variant-frozen-ratio .row", has_text="Works")
    expect(works.get_by_role("link", name="trt-8.6.0")).to_have_text("trt-8.6.0 with optimization_level=0")


def test_a_workaround_that_is_silently_wrong_says_so(go):
    page = go("cases/scatter-add-export.html")
    expect(page.locator("#variant-opset-16 .row").first).to_have_text("Silently wrong trt-8.5.3 trt-8.6.0")
    on_targets = page.locator("#measured ~ .ranges > div", has_text="TensorRT")
    expect(on_targets.first).to_be_visible()
    expect(on_targets.locator(".pass, .built")).to_have_count(0)


def test_an_export_has_the_opset_of_its_file(go, stored_site):
    expect(rows(go("cases/scatter-add-export.html")).filter(has_text="torch-2.14-dynamo").first).to_contain_text(
        "opset 18 (asked for 13)"
    )
    compat = json.loads((stored_site / "compat.json").read_text())
    cells = [each for each in compat["cells"] if (each["case"], each["variant"]) == ("scatter-add-export", "default")]
    assert {each["opset"] for each in cells if each["exporter"] == "torch-2.14-dynamo"} == {18}
    ranges = compat["cases"]["scatter-add-export"]["ranges"]
    assert {each["opset"] for each in ranges if (each["mode"], each["variant"]) == ("dynamo", "default")} == {18}


def test_the_failures_of_an_exporter_are_its_own(go):
    page = go("index.html?exporter=torch-2.14-dynamo&show=failing")
    expect(page.locator("#tally")).to_contain_text("Clear")
    failing = ".state:is(.fail, .wrong, .crash, .timeout, .torch)[title^='torch-2.14-dynamo']"
    expect(rows(page).filter(has=page.locator(failing))).to_have_count(rows(page).count())
    assert rows(page).count() > 5

    page = go("index.html?show=failing&q=conv-padding-same")  # Only old exporters fail.
    expect(page.locator("#tally")).to_contain_text("Clear")
    expect(rows(page).locator(".state.torch").first).to_have_attribute("title", re.compile(r"^torch-2\.0 "))


def test_the_operator_table_counts_cases_and_says_what_was_not_tested(go):
    expect(cell(go("operators.html?q=loop&type=float"), "loop.html", "trt-8.6.0")).to_contain_text("works in a case")
    expect(rows(go("operators.html?q=resize&type=string")).first.locator("td")).to_have_text(["not tested"] * 6)
    page = go("operators.html?q=resize&type=float16")
    expect(cell(page, "resize.html", "rtx-1.7")).to_contain_text("Partial")
    expect(rows(go("operators.html?q=grid_sample")).locator("th")).to_have_text(["GridSample"])


def test_a_wrong_operator_shows_when_it_is_wrong(go):
    page = go("operators.html")
    expect(cell(page, "/lstm.html", "trt-8.6.0").locator(".extra")).to_contain_text(re.compile("batchwise|layout"))
    expect(cell(page, "/trilu.html", "rtx-1.6").locator(".extra")).to_have_text("when upper is omitted")


def test_the_log_of_a_dynamo_export_opens_at_the_exception(go):
    page = go("exporters.html")
    cell(page, "robust-video-matting.html", "torch-2.14-dynamo").get_by_role("link").click()
    expect(page.locator(".log mark").first).to_contain_text("GuardOnDataDependentSymNode: Could not guard")


def test_a_failing_cell_and_a_variants_row_lead_to_the_workaround(go):
    page = go("index.html")
    cell(page, "robust-video-matting.html", "trt-8.6.0").get_by_role("link").click()
    remedy = page.locator("#remedies li", has_text="frozen-ratio")
    expect(remedy).to_contain_text(re.compile("Works.*optimization_level=0.*Export with the ratio as a constant"))
    page.go_back()
    page.get_by_role("link", name="integer-sizes").click()
    expect(page.locator("#variant-integer-sizes")).to_be_in_viewport()


@pytest.mark.parametrize(("path", "width"), [("index.html", 390), ("index.html?show=failing", 1280)])
def test_back_returns_to_the_same_row(go, path, width):
    page = go(path, width=width)
    page.locator("form[data-ready]").wait_for()
    link = rows(page).nth(70).locator("td a").last
    link.click()
    expect(page.locator(".verdict").first).to_be_visible()
    page.go_back()
    expect(link).to_be_in_viewport()


@pytest.mark.parametrize("path", ["index.html", "operators.html", "exporters.html"])
def test_the_release_numbers_stay_in_view_at_the_end_of_a_phones_page(go, path):
    page = go(path, width=390)
    page.locator("form[data-ready]").wait_for()
    page.evaluate("document.querySelector('.scroller').scrollTop = 1e6; scrollTo(0, 1e6)")
    expect(page.locator(".releases b").first).to_be_in_viewport(ratio=1)


def test_the_front_page_leads_with_findings_and_hides_other_settings(go):
    page = go("index.html")
    expect(page.locator("#featured + ul")).to_contain_text("RobustVideoMatting")
    expect(page.get_by_role("region", name="Wrong numbers").locator("li")).to_have_count(4)
    expect(page.locator(".releases th:visible")).to_have_count(6)
    page.get_by_role("combobox", name="Releases").select_option("all")
    expect(page.locator(".groups th:visible", has_text="optimization_level=0")).to_be_visible()
    assert rows(page).first.locator("td").count() == page.locator(".releases th:visible").count() > 6


def test_every_page_follows_a_release_that_was_not_measured(go):
    page = go("index.html")
    page.locator("#release").select_option(label="NGC 25.01 (TensorRT 10.8.0)")
    expect(page.locator("#release-banner")).to_contain_text("TensorRT 10.8.0 was not measured")
    page.get_by_role("combobox", name="Show").select_option("yours")
    expect(rows(page).filter(has_text="Swish as one node").locator("td").first).to_have_text("Fail at parse reported")

    page = go("operators.html?q=swish")
    expect(rows(page).last.locator("td").first).to_have_text("Not listed documented")
    rows(page).last.get_by_role("link").first.click()
    expect(page.locator(".yours")).to_contain_text("documented, not measured")
    expect(page.locator(".yours .chip")).to_have_count(0)

    page.get_by_role("link", name="What is reported").click()
    expect(page.locator(".answer")).to_contain_text("We have not measured this release")
    expect(page.get_by_role("region", name="Reported by others")).to_contain_text("Swish")
    expect(page.get_by_role("region", name="Measure this release")).to_contain_text("trtmatrix contribute")


def test_every_page_follows_a_measured_release(go):
    page = go("cases/scatter-add.html?release=tensorrt-8.6.0")
    expect(page.locator(".yours .chip").first).to_have_text("Wrong at compare")
    expect(go("upgrade.html").locator("#answer")).to_contain_text("from trt-8.6.0 to rtx-1.7")
    page = go("index.html?show=yours")
    expect(rows(page).first.locator(".chosen-release .state:is(.fail, .crash, .wrong)")).to_have_count(1)
    page.get_by_role("link", name="What fails on it").click()
    wrong = page.get_by_role("region", name="Silently wrong").locator("li", has_text="ScatterElements ignores")
    expect(wrong.first).to_contain_text(re.compile(r"Repair \S+\s+Proved"))
    page.locator("#release").select_option(label="TensorRT-RTX 1.7.1, measured")
    expect(page.locator(".lead")).to_contain_text("Its engines were built and never run")


def test_a_repair_shows_code_as_code_and_no_error_of_zero(go):
    expect(go("cases/trilu-default-upper.html").locator("code", has_text="upper=1")).to_be_visible()
    page = go("cases/mean-fp16.html")
    expect(page.get_by_text("The node computes in FP32.")).to_be_visible()
    expect(page.get_by_text("It is approximate")).to_have_count(0)


def test_a_release_does_not_list_a_case_that_fails_there_for_another_cause(go):
    text = go("releases/tensorrt-8.6.0.html").locator("main").inner_text()
    assert "Trilu keeps the lower triangle" in text
    assert "Swish of a scalar" not in text
    assert "another cause" in go("cases/swish-scalar.html").locator("main").inner_text()
