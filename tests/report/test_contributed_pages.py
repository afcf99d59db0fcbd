"""Contributed results have pages of their own, and change nothing else."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from support.fake_contributions import H100, contribution, our_result
from support.fake_results import add_run
from trtmatrix.contributions.files import write_contribution
from trtmatrix.report.site import write_site
from trtmatrix.store.store import Store

HOSTILE = '<img src=x onerror="alert(1)"> {{ 7 * 7 }} `code`'
RELEASE_PAGE = "contributed/tensorrt-10.8.0.43.html"


@pytest.fixture
def store(tmp_path):
    add_run(tmp_path, "1", [our_result("pass"), our_result("pass", case="gelu")])
    return Store(tmp_path)


def contribute(store):
    cells = {
        "pool/default": "fail compare y is wrong",
        "gelu/default": "pass",
        "onnx/test_abs/default": f"fail parse {HOSTILE}",
    }
    write_contribution(store.root / "contributed/t4.json.xz", contribution(cells, name="ada"))
    write_contribution(store.root / "contributed/<b>.json", contribution({"gelu/default": "crash build"}, 1, gpu=H100))
    (store.root / "contributed/damaged.json").write_text("{")


def test_a_page_shows_the_gpu_the_origin_the_status_and_the_disagreements(visit, store):
    contribute(store)
    page = visit("index.html", write_site(store, {}).parent, width=390)
    page.get_by_role("link", name="Contributed results").first.click()
    expect(page.locator("main")).to_contain_text("damaged.json: it is neither JSON")
    page.get_by_role("link", name="2 disagreements").click()
    expect(page.locator("#origins + ul > li").last).to_contain_text("1 confirmed 1 unconfirmed 1 disputed")
    cards = page.locator("#disagreements + ul > li")
    expect(cards.first).to_contain_text("Silently wrong contributed disputed Tesla T4 · t4.json.xz by ada")
    expect(cards.nth(1)).to_contain_text("Crash at build contributed unconfirmed NVIDIA H100 · <b>.json")
    expect(cards.nth(1)).to_contain_text("But our own run has: Pass Tesla T4 · the GPUs differ")
    expect(page.locator("#suites + ul .message")).to_have_text(HOSTILE)
    expect(page.locator("main :is(img, .chip, .state)")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert Axe().run(page, options={"preload": 0, "resultTypes": ["violations"]}).response["violations"] == []
    cards.first.get_by_role("link", name="our own run").click()
    expect(page.locator("#cell")).to_contain_text("Pass")


def test_contributions_come_and_go_without_changing_our_results(store):
    site = write_site(store, {}).parent
    latest, facts = store.latest(), (site / "compat.json").read_text()
    assert "Nobody has contributed" in (site / "contributed.html").read_text()
    contribute(store)
    write_site(store, {})
    assert (site / RELEASE_PAGE).exists()
    assert (store.latest(), (site / "compat.json").read_text()) == (latest, facts)
    for path in (store.root / "contributed").iterdir():
        path.unlink()
    write_site(store, {})
    assert not (site / RELEASE_PAGE).exists()
