from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from hoptrace_collector.server.access import Access
from hoptrace_dashboards.server.launch import run_dashboards
from support.processes import needed


@pytest.fixture(scope="package")
def site(demo):
    """The dashboards of the demo's store."""
    with run_dashboards(demo, Access(), 0) as port:
        yield f"http://127.0.0.1:{port}"


# Playwright keeps an event loop running, which must end before other folders' tests start.
@pytest.fixture(scope="package")
def browser():
    program = needed("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A browser page. The test fails on an error, a dialog, or a request to any other server."""
    problems, hosts = [], set()
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(30_000)
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        yield page
        assert page.get_by_test_id("stException").count() == 0
    assert problems == []
    assert len(hosts - {""}) == 1
