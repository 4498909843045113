"""Helpers that use the dashboards in a browser."""

from playwright.sync_api import expect


def wait_until_rendered(page):
    expect(page.locator(".root")).to_have_attribute("aria-busy", "false")


def open_page(page, address):
    page.goto(address)
    wait_until_rendered(page)


def click(page, target):
    (page.locator(target) if isinstance(target, str) else target).first.click()
    wait_until_rendered(page)


def tile(page, label):
    return page.locator(".tile", has=page.get_by_text(label, exact=True)).locator(".value")


def fill_score(page, value, comment="", subject="The whole run"):
    page.get_by_text("Give a score").click()
    page.locator("select[name=subject]").select_option(label=subject)
    page.locator("input[name=value]").fill(value)
    page.locator("input[name=comment]").fill(comment)


def save_score(page):
    page.get_by_text("Save the score").click()
