"""The Compare page in Chromium."""

import re
from datetime import date, timedelta

import pytest
from playwright.sync_api import expect

from support.browsing import click, open_page
from support.processes import report

pytestmark = pytest.mark.browser


def test_compare_pins_its_versions_and_cuts_no_figure_on_a_phone(page, site):
    page.set_viewport_size({"width": 390, "height": 800})
    open_page(page, f"{site}/compare")
    expect(page).to_have_url(f"{site}/compare?before=1.4&after=1.5")
    overflows = "cards => cards.map(card => card.scrollWidth - card.clientWidth)"
    assert set(page.locator(".scroll-x").evaluate_all(overflows)) == {0}


def test_two_versions_or_periods_can_be_chosen(page, site, demo):
    open_page(page, f"{site}/compare")
    page.locator("select[name=agent]").select_option("researcher")
    expect(page.locator(".cohort-picker")).to_contain_text("version 1 of researcher")
    days = [str(date.today() - timedelta(days)) for days in (20, 11, 10, 1)]
    page.get_by_text("Other periods").click()
    for field, day in zip(page.locator(".popover [type=date]").all(), days, strict=True):
        field.fill(day)
    click(page, ".popover button")
    # The form includes each period's last day, and the command leaves it out.
    periods = f"{days[0]}..{days[2]}", f"{days[2]}..{date.today()}"
    comparison = report("compare", *periods, "--store", demo)
    expect(page.locator(".cohort-picker")).to_contain_text(
        re.compile(f"{comparison['runs_before']} runs → .*, {comparison['runs_after']} runs")
    )
