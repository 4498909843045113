"""The dashboards on a phone, and their theme, in Chromium."""

import pytest
from playwright.sync_api import expect

from hoptrace_dashboards.router import PAGES
from support.browsing import open_page
from support.literal import Trace
from support.pages import message_run
from support.stores import fill

pytestmark = pytest.mark.browser
# The names whose words are split over two lines.
_BROKEN_WORDS = """() => [...document.querySelectorAll(".agent, .node span, .row-link")]
    .flatMap((name) => [...name.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE))
    .flatMap((node) => [...node.data.matchAll(/[a-z]+/gi)].filter((word) => {
        const range = new Range();
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        return new Set([...range.getClientRects()].map((box) => box.top)).size > 1;
    }).map((word) => word[0]))"""


def large_team():
    """Thirty agents. The most expensive have unpriced calls too, which widens their costs."""
    trace = Trace()
    lead = trace.agent("lead", 0, 40)
    names = ["planner", "customer_support_escalation_agent", *(f"worker{n}" for n in range(25))]
    for at, name in enumerate(names):
        turn = trace.agent(name, at, at + 1, lead)
        trace.chat(at, at + 0.5, turn, (90_000 - 1000 * at, 0))
        for _ in range(12 if at < 2 else 0):
            trace.chat(at + 0.5, at + 1, turn, model="home-made")
    return trace.spans + message_run(50, "writer", "editor", fails=True)


def test_a_large_team_can_be_read_on_a_phone(page, serve, store):
    fill(store, large_team())
    address = serve(store)
    open_page(page, f"{address}/handoffs?by=errors")
    expect(page.locator(".edge.selected rect:visible")).to_be_in_viewport()

    def are_on_screen(selector):
        boxes = [each.bounding_box() for each in page.locator(f"{selector}:visible").all()]
        return boxes and all(0 <= box["x"] <= 390 - box["width"] for box in boxes)

    page.set_viewport_size({"width": 390, "height": 844})
    for path in ("", "agents", "runs", "handoffs"):
        open_page(page, f"{address}/{path}")
        assert page.evaluate(_BROKEN_WORDS) == [], path
        assert are_on_screen("td .amount"), path
    assert are_on_screen(".graph .node")
    expect(page.locator(".graph .node:visible", has_text="lead")).to_be_in_viewport()
    assert are_on_screen(".top nav a")
    expect(page.locator(".top nav a")).to_have_count(len(PAGES))


def test_the_theme_survives_a_reload_on_another_page(page, serve, store):
    fill(store, message_run(0, "a", "b"))
    open_page(page, serve(store))
    for theme, link in (("Dark", "Runs"), ("Light", "Doctor")):
        page.get_by_test_id("stMainMenuButton").click()
        page.locator("[data-testid^=stMainMenuItem-]", has_text=theme).click()
        page.keyboard.press("Escape")
        page.locator(".top nav").get_by_text(link).click()
        page.reload()
        expect(page.locator(".root")).to_have_css("color-scheme", theme.lower())


def test_the_header_is_one_row_on_a_laptop(page, serve, store):
    fill(store, large_team())
    address = serve(store)
    page.set_viewport_size({"width": 1280, "height": 800})
    for query in ("since=all", "since=2026-11-30T10:15&until=2026-12-02T10:15&tz=America/New_York"):
        open_page(page, f"{address}/cost?{query}")
        nav, controls = (page.locator(s).first.bounding_box() for s in ("nav", ".range .switch"))
        assert page.locator("header.top").bounding_box()["height"] < 60
        assert nav["x"] + nav["width"] <= controls["x"]
