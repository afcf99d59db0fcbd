import shutil
from functools import cache

import pytest
from playwright.sync_api import expect, sync_playwright

from support.fake_store import sample_store
from support.project import lacking
from trtmatrix.report.site import write_site

expect.set_options(timeout=30_000)  # Only a failing test waits this long.


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The folder of the sample store's site. Its path has a space and an accent, as users' paths do."""
    return write_site(sample_store(tmp_path_factory.mktemp("report") / "my résultats"), {}).parent


@pytest.fixture(scope="module")
def browser_with():
    """Give a browser context with some options. Each is made once, since that takes longer than most tests."""
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        lacking("Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        # Offline, so that a page that did reach out would get nowhere.
        yield cache(lambda **options: browser.new_context(offline=True, **options))


@pytest.fixture
def visit(browser_with, site):
    """Open a page from disk. The test fails if any page logs an error, or asks for anything outside its site."""
    problems, pages, folders = [], {}, set()

    def watched(page):
        page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("dialog", lambda dialog: (problems.append("a script ran"), dialog.dismiss()))
        page.on("requestfailed", lambda request: "ABORTED" in request.failure or problems.append(request.url))
        page.on("request", lambda sent: sent.url.startswith((*folders, "data:")) or problems.append(sent.url))
        return page

    def visit(path, folder=site, *, script=True, scheme="light", width=1280):
        context = browser_with(java_script_enabled=script)
        if context not in pages:
            pages[context] = watched(context.new_page())
        folders.add(folder.as_uri())
        page = pages[context]
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(f"{folder.as_uri()}/{path}")
        return page

    yield visit
    for page in pages.values():
        if page.url.startswith("file:"):
            page.evaluate("localStorage.clear()")  # It has the visitor's release.
        page.close()
    assert problems == []
