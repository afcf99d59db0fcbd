"""The operator pages and compat.json show the conditions of the sweep."""

import json

import jsonschema
import pytest
from playwright.sync_api import expect

from support.fake_results import add_run
from support.fake_sweep import swept, wrong_reductions
from trtmatrix.report.site import write_site
from trtmatrix.store.store import Store


@pytest.fixture
def swept_site(tmp_path):
    add_run(tmp_path, "1", [*swept(wrong_reductions, "trt-8.6.0"), *swept(wrong_reductions)])
    return write_site(Store(tmp_path), {}).parent


def test_a_condition_leads_to_its_cells_and_corrects_the_documents(visit, swept_site):
    page = visit("operators.html", swept_site)
    expect(page.locator(".state.wrong").first).to_contain_text("when the value of reduction is not none")
    page.get_by_role("link", name="ScatterND").click()
    card = page.locator("#conditions ~ .cards > li").first
    expect(card).to_contain_text("predicted Silently wrong when the value of reduction is not none")
    expect(card).to_contain_text("rtx-1.6: 30 of 30")
    expect(card.locator("details a")).to_have_count(60)
    expect(page.locator(".unmeasured")).to_contain_text(
        "documented, not measured ScatterND is listed from TensorRT 8.2."
    )
    expect(page.locator(".unmeasured")).to_contain_text("The documents are wrong for trt-8.6.0.")
    card.get_by_role("link", name="rtx-1.6").click()
    expect(page.locator("#cell")).to_contain_text("y is wrong by 96%")


def test_compat_json_has_the_conditions_as_data(swept_site):
    facts = json.loads((swept_site / "compat.json").read_text())
    jsonschema.validate(facts, json.loads((swept_site / "compat.schema.json").read_text()))
    wrong, refused = facts["conditions"]["ScatterND"]
    assert (wrong["failure"], wrong["clauses"][0]["values"]) == ("wrong", ["add", "max", "mul"])
    assert refused["sentence"] == "refused when the type is int16"
    support = facts["operators"]["ScatterND"][0]
    assert (support["level"], support["tests"], support["generated"]) == (
        "wrong",
        {},
        {"pass": 10, "wrong": 30, "rejected": 20},
    )
    assert list(facts["documented"]["ScatterND"]["contradicted_on"]) == ["trt-8.6.0"]
