"""Reports that are computed after the page is shown."""

from hoptrace_dashboards.router import Site
from hoptrace_dashboards.state import background
from hoptrace_dashboards.state.url import Address
from support.pages import hostile_run, texts
from support.stores import fill


def test_slow_reports_on_a_large_store_arrive_after_the_page(store, monkeypatch):
    monkeypatch.setattr(background, "SMALL_STORE_SPANS", 0)
    fill(store, hostile_run().spans)
    site = Site(store)
    page = site.page(Address())
    assert (texts(page.tree, "notice"), len(page.pending_jobs)) == ([], 2)
    while worker := site.background.start_next(page.pending_jobs):
        worker.join()
    page = site.page(Address())
    assert (texts(page.tree, "notice"), page.pending_jobs) == (["1 problem with these traces"], [])
