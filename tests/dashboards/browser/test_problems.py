"""The Problems page in Chromium."""

import pytest
from playwright.sync_api import expect

from support.browsing import click, open_page

pytestmark = pytest.mark.browser


def test_the_demo_leads_from_a_problem_to_the_faulty_message(page, site):
    open_page(page, f"{site}/problems?since=all")
    click(page, page.locator("tbody tr", has_text="unfilled template"))
    click(page, "a.row-link[href^='/postmortem']")
    click(page, ".excerpt")
    expect(page.locator(".step .kind")).to_have_text("Message")
    expect(page.locator(".step .payload").first).to_contain_text("Find sources on {topic}")
