"""Checks on every page: links, accessibility, fit on a phone, and escaping of hostile text."""

from html.parser import HTMLParser
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import fake_tensorrt
from support.fake_store import add_run, attempt, result, suite_result
from trtmatrix.config.case import CaseFile
from trtmatrix.logs import clip
from trtmatrix.report.site import write_site
from trtmatrix.store.store import Store

NOW = "2026-03-02T02:00:00Z"
#: A page of each kind, and what shows that it has been drawn.
PAGES = {
    "index.html": "[data-ready]",
    "releases.html": ".cards",
    "releases/tensorrt-8.6.0.html": ".cards",
    "releases/tensorrt-10.8.0.html": ".answer",
    "changes.html": ".changes",
    "upgrade.html": "#breaks",
    "exporters.html": "[data-ready]",
    "operators.html": "[data-ready]",
    "operators/add.html": ".grid",
    "cases/layer-norm.html": ".grid",
    "search.html#text=Plugin+not+found": ".cards",
    # The browser keeps the release, so these come last.
    "operators.html?release=ngc-25.01": ".note",
    "cases/big-pool.html?release=tensorrt-8.6.0": ".yours .chip",
}


class Addresses(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.found = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.found += [value for name, value in attrs if name in ("href", "src", "action")]


def each_page(visit, **options):
    for path, drawn in PAGES.items():
        page = visit(path, **options)
        page.locator(drawn).first.wait_for()
        yield path, page
    page = visit("cases/layer-norm.html", **options)
    page.locator("a.state.fail").first.click()
    page.locator(".log mark").wait_for()
    yield "cell.html", page


def test_no_link_is_dead(visit, site):
    addresses = {(path.parent, address) for path in site.rglob("*.html") for address in Addresses(path).found}
    for path, page in each_page(visit):
        drawn = page.locator("a[href]").evaluate_all("links => links.map(link => link.getAttribute('href'))")
        addresses |= {((site / path).parent, address) for address in drawn}
    described = "".join(path.read_text() for path in site.glob("data/cells-*.js"))
    for folder, address in addresses:
        parts = urlsplit(address)
        assert parts.scheme == "https" or (folder / unquote(parts.path)).exists(), address
        assert all(cell in described for cell in parse_qs(parts.query).get("id", ())), address
    assert len(addresses) > 200
    expect(visit("cell.html?id=nonsense").get_by_role("heading", level=1)).to_have_text("No such result")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_pages_are_accessible_and_fit_the_window(visit, scheme, width):
    for path, page in each_page(visit, scheme=scheme, width=width):
        page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        violations = Axe().run(page, options={"preload": 0, "resultTypes": ["violations"]}).response["violations"]
        assert [(path, each["id"], each["nodes"][0]["html"]) for each in violations] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        assert (page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)") == (
            scheme == "light"
        )


@pytest.mark.parametrize("path", ["index.html", "exporters.html", "operators.html"])
def test_the_script_draws_the_table_that_reads_without_it(visit, path):
    describe = """rows => rows.map(row => [row.className, row.innerText.replace(/\\s+/g, " "),
        [...row.querySelectorAll("a")].map(link => [link.className, link.href, link.title])])"""
    plain = visit(path, script=False)
    expect(plain.locator(".filters")).to_be_hidden()
    drawn = visit(f"{path}?q=+")
    expect(drawn.locator("#tally")).to_contain_text("Clear the filters")
    rows = plain.locator(".grid tbody tr").evaluate_all(describe)
    assert len(rows) > 3
    assert rows == drawn.locator(".grid tbody tr").evaluate_all(describe)


def test_the_keyboard_reaches_a_cell(visit):
    page = visit("index.html")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    page.get_by_role("link", name="A large pooling window").focus()
    for key in ("ArrowRight", "ArrowDown", "ArrowRight", "Enter"):  # The first steps over two cells that were not run.
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text("detector on trt-8.6.0")


def test_a_big_matrix_keeps_its_headings_in_view_and_comes_in_pages(visit, tmp_path):
    results = [result(f"case-{row:02}", f"trt-10.{column}", attempt()) for row in range(50) for column in range(40)]
    folder = write_site(add_run(Store(tmp_path), NOW, results), {}).parent
    page = visit("index.html", folder)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".grid tbody tr")).to_have_count(50)
    page.locator(".grid td a").last.focus()
    expect(page.locator(".releases th").last).to_be_in_viewport()
    expect(page.locator(".releases th").last).to_contain_text("10.39")
    expect(page.get_by_role("link", name="case-49")).to_be_in_viewport()
    page.keyboard.press("Enter")  # Its details lie in one of several files.
    expect(page.get_by_role("heading", level=1)).to_have_text("case-49 on trt-10.39")

    plain = visit("index.html", folder, script=False)
    plain.get_by_role("link", name="Next").click()
    expect(plain.locator(".grid tbody th").last).to_have_text("case-49")


def test_hostile_text_stays_text(visit, tmp_path):
    evil = "\"'></script><img src=x onerror=alert(1)>{{ 7 * 7 }}"
    name = f"../{evil}\x00\x1b[31m\u2028é"
    shown = f"../{evil}\ufffd\u2028é"
    log = clip([b"\xff\xfe broken\n"]) + f"\x07[E] {name}\n"
    failure = attempt("fail", "parse", f"Bad node {name}", node=name, operator=name, log=log, notes=(name,))
    file = CaseFile(title=name, description=f"`{name}` {name}")
    results = [
        result(name, name, failure, exporter=f"torch-{name}", gpu=name, variant=name, settings={name: name}),
        result(name, "trt-8.6.0", attempt(error=float("inf")), exporter=f"torch-{name}", variant=name),
        suite_result(name, name, "trt-8.6.0", failure, types=(name,)),
    ]
    file = file.model_copy(update={"links": ("javascript:alert(1)",)})  # Reading a case file would refuse it.
    folder = write_site(add_run(Store(tmp_path / "out"), NOW, results), {name: file}).parent
    assert sorted(path.name for path in tmp_path.glob("*/*")) == [".index", "runs", "site"]

    pages = [str(path.relative_to(folder)) for path in folder.rglob("*.html") if "&lt;img" in path.read_text()]
    pages = [path for path in pages if not path.startswith("releases/") or "8.6.0" in path or "10.8.0" in path]
    assert len(pages) > 6
    assert not any("<img src=x" in path.read_text() for path in folder.rglob("*.html"))
    for path in [*pages, "index.html?q=img&release=tensorrt-10.8.0", "search.html#text=bad+node"]:
        page = visit(path, folder)
        expect(page.locator("main img, main script, [href^=javascript]")).to_have_count(0)
        expect(page.locator("main")).to_contain_text(evil)
    page = visit("index.html", folder)
    page.locator("a.state.fail").click()
    assert page.locator(".verdict .message").text_content() == f"Bad node {shown}"
    expect(page.locator(".log > *")).to_have_text(["\ufffd\ufffd broken", f"\ufffd[E] {shown}"])
    expect(page.locator("main img, [href^=javascript]")).to_have_count(0)


def test_a_wrong_export_and_the_target_each_get_their_verdict(visit, tmp_path):
    export = attempt("fail", "verify", "y differs by 80%", silent=True, error=0.8)
    page = visit(
        "index.html",
        write_site(add_run(Store(tmp_path), NOW, [result("a", "trt-8.6.0", attempt(), export=export)]), {}).parent,
    )
    page.get_by_role("link", name="Wrong verify").click()
    expect(page.locator(".verdict h2")).to_have_text(["Silently wrong on PyTorch 2.11.0", "Passes on TensorRT 8.6.0"])


def test_a_users_model_is_marked_private_and_rerun_with_check(visit, tmp_path):
    results = [result("my model", "rtx-1.7", attempt("fail", "parse", "No"), exporter=None, opset=None)]
    store = add_run(Store(tmp_path), NOW, results, profile="check")
    page = visit("index.html", write_site(store, {"my model": CaseFile(title="A namesake in the corpus")}).parent)
    expect(page.locator(".notice")).to_contain_text("not meant for publishing")
    expect(page.locator(".grid tbody tr")).to_have_text("my model Fail parse")
    page.locator("a.state").click()
    expect(page.locator("#command")).to_have_text("trtmatrix check 'my model.onnx' --target rtx-1.7")


def test_the_path_of_a_target_is_not_published(visit, project, tmp_path):
    python = fake_tensorrt.make(tmp_path / "ada's énv", faults={"Relu": "reject"})
    project.variables |= fake_tensorrt.gpu_variables(tmp_path)
    project.graph_case("relu")
    assert project.run("--case", "relu", "--target", f"python:{python}", "--out", "out").cell()["outcome"] == "fail"
    folder = project.folder / "out/site"
    assert [path for path in folder.rglob("*.*") if tmp_path.name in path.read_text()] == []
    page = visit("index.html", folder)
    page.locator("a.state.fail").click()
    expect(page.locator("#command")).to_contain_text("python:PATH-")
