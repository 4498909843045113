from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from hoptrace_collector.server.access import Access
from hoptrace_dashboards.server.launch import run_dashboards
from support.pages import partly_priced_run
from support.processes import hoptrace, needed
from support.stores import fill


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's store. Tests share it, so they must not write to it."""
    store = tmp_path_factory.mktemp("demo") / "store"
    hoptrace("demo", "--no-ui", "--store", store)
    return store


@pytest.fixture(scope="session")
def partly_priced(tmp_path_factory):
    """A store with unpriced calls. Tests share it, so they must not write to it."""
    store = tmp_path_factory.mktemp("partly_priced") / "store"
    fill(store, partly_priced_run(0, 1000) + partly_priced_run(20, None))
    return store


@pytest.fixture(scope="module")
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


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(store, **access):
            port = stack.enter_context(run_dashboards(store, Access(**access), 0))
            return f"http://127.0.0.1:{port}"

        yield start
