"""The Cost page in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from support.browsing import click, open_page, wait_until_rendered
from support.customers import autumn_runs
from support.stores import fill

pytestmark = pytest.mark.browser


def test_the_cost_of_a_month_is_found_in_a_time_zone_and_downloaded(page, serve, store):
    fill(store, autumn_runs())
    open_page(page, f"{serve(store)}/cost?since=2025-11-30&until=2025-11-01")
    expect(page.get_by_role("alert")).to_contain_text("ends before it begins")
    page.get_by_text("Custom").click()
    page.get_by_label("From", exact=True).fill("2025-11-01")
    page.get_by_label("To", exact=True).fill("2025-11-30")
    click(page, "text=Apply")
    expect(page).to_have_url(re.compile("since=2025-11-01&until=2025-12-01$"))
    expect(page.locator("h1")).to_contain_text("$28.00 was spent from 1 Nov")
    wait_until_rendered(page)
    page.locator(".range summary", has_text="UTC").click()
    page.locator("[name=tz]").select_option("Europe/Berlin")
    expect(page.locator("h1")).to_contain_text("$14.00 was spent from 1 Nov")
    page.get_by_label("Group by").select_option("user")
    expect(page.locator("tbody tr").first).to_contain_text("Müller GmbH")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.suggested_filename == "cost-2025-11-01-to-2025-11-30.csv"
    click(page, "[aria-label='Previous period']")
    click(page, "nav >> text=Runs")
    expect(page.locator("h1")).to_contain_text("2 runs from 1 Oct 2025 to 31 Oct 2025")
