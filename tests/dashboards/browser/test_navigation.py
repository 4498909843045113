"""What stays from page to page in Chromium: the URL, the filter and the time range."""

import re

import pytest
from playwright.sync_api import expect

from support.browsing import click, open_page, tile, wait_until_rendered
from support.customers import customer_runs
from support.processes import report
from support.stores import fill

pytestmark = pytest.mark.browser


def test_the_filter_stays_from_page_to_page(page, serve, store):
    fill(store, customer_runs())
    open_page(page, f"{serve(store)}/?since=all")
    page.locator("select[name=where-environment]").select_option("prod")
    expect(tile(page, "Total cost")).to_have_text("$0.0140")
    for count, term in enumerate(("plan=pro", "plan=pro+"), 1):
        page.get_by_placeholder("name=value").fill(term)
        page.keyboard.press("Enter")
        expect(page.locator(".chip")).to_have_count(count)
        expect(page.get_by_placeholder("name=value")).to_have_value("")
    expect(tile(page, "Total cost")).to_have_text("$0.00600")
    click(page, "nav >> text=Runs")
    page.locator("select[name=where-environment]").select_option("")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.reload()
    expect(page.locator("tbody tr")).to_have_count(2)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 3
    page.locator("input[name=user]").fill("bob")
    click(page, "nav >> text=Agents")
    expect(page).to_have_url(re.compile("/agents.*user%3Dbob"))
    expect(page.locator("h1")).to_contain_text("No run matches")
    click(page, "text=Clear filter")
    expect(page.locator("h1")).to_contain_text("tester")


def test_every_view_has_a_url_that_restores_it(page, site):
    history = []

    def remember():
        wait_until_rendered(page)
        history.append((page.url, page.locator(".view").inner_text()))

    open_page(page, f"{site}/runs?since=all")
    page.locator("select[name=finding]").select_option("malformed_payload")
    remember()
    page.locator(".filters [name=text]").fill("template")
    page.keyboard.press("Enter")
    remember()
    expect(page.locator(".filters [name=text]")).to_be_focused()
    for target in ("th >> text=Cost", "tbody tr", ".mark.work", ".tabs >> text=State"):
        click(page, target)
        remember()
    box = page.locator(".lanes .track").first.bounding_box()
    page.mouse.move(box["x"] + 20, box["y"] + 3)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 3)
    page.mouse.up()
    remember()
    assert re.search(r"from=[\d.]+&to=[\d.]+", page.url)
    assert len({shown for _, shown in history}) == len(history)

    for address, shown in reversed(history[:-1]):
        page.go_back()
        expect(page.locator(".view")).to_have_text(shown, use_inner_text=True)
        assert page.url == address
    for address, shown in history:
        open_page(page, address)
        assert page.locator(".view").inner_text() == shown


def test_the_time_range_is_kept_from_page_to_page(page, site, demo):
    open_page(page, site)
    click(page, ".range >> text=30d")
    click(page, "nav >> text=Runs")
    runs = len(report("runs", "--since", "30d", "--store", demo))
    expect(page.locator("h1")).to_contain_text(f"{runs} runs in the last 30 days")
    page.get_by_text("Custom").click()
    page.get_by_label("From", exact=True).fill("2001-02-03")
    page.locator("[name=since_time]").fill("04:05")
    page.get_by_label("To", exact=True).fill("2001-02-04")
    click(page, "text=Apply")
    expect(page.locator("h1")).to_have_text("No run started from 3 Feb 2001 04:05 to 4 Feb 2001.")


def test_signing_in_with_a_token_leads_to_the_requested_page(page, serve, demo):
    address = serve(demo, token="open-sesame")
    assert page.request.get(f"{address}/download/runs.csv").status == 401
    page.goto(f"{address}/agents?agent=writer")
    page.locator("input").fill("open-sesame")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("writer cost")
