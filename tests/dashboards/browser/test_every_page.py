"""What holds on every page in Chromium, and the screenshots of them."""

import csv
import sys

import pytest
from playwright.sync_api import expect

from hoptrace_collector import connect
from hoptrace_dashboards.router import PAGES
from hoptrace_dashboards.state.url import url
from support.browsing import click, fill_score, open_page, save_score
from support.pages import HOSTILE, hostile_run
from support.processes import REPOSITORY, hoptrace, needed, run
from support.stores import fill

pytestmark = pytest.mark.browser


def test_an_agent_has_one_colour_everywhere_in_light_and_dark(page, site):
    swatch = "agent => getComputedStyle(agent, '::before').backgroundColor"
    colours, text_colours = set(), set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        for path in ("/", "/agents?since=1h", "/handoffs", "/compare", "/postmortem"):
            open_page(page, site + path)
            colours.add(page.locator(".agent", has_text="researcher").first.evaluate(swatch))
            text_colours.add(page.locator("h1").evaluate("h1 => getComputedStyle(h1).color"))
        bar = page.locator(".lane", has_text="researcher").locator(".mark.work:not(.tool)").first
        colours.add(bar.evaluate("bar => getComputedStyle(bar).backgroundColor"))
    assert (len(colours), len(text_colours)) == (1, 2)


def test_a_run_of_twenty_spans_opens_in_view_and_no_page_is_wider_than_a_phone(page, site, demo):
    scroller = page.get_by_test_id("stMain")
    [run_id] = connect(demo).sql("select min(run_id) from runs where spans = 20 and errors = 0")
    open_page(page, f"{site}/postmortem?run={run_id[0]}")
    for part in (".opening", ".verdict", ".timeline", ".step", ".tabs"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    page.set_viewport_size({"width": 400, "height": 800})
    for path in PAGES:
        open_page(page, f"{site}/{path}")
        assert scroller.evaluate("main => main.scrollWidth <= main.clientWidth"), path


def test_trace_text_stays_text(page, serve, store):
    db = fill(store, hostile_run().spans, hostile_run(60).spans)
    call = db.sql("select min(span_id), arg_min(run_id, span_id) from calls").row(0)
    address = serve(store)
    for path in (*map(url, PAGES), url("postmortem", span=call[0], run=call[1], why=HOSTILE[0])):
        open_page(page, address + path)
        assert page.locator(".view :is(img, script, strong, em, .katex)").count() == 0
    expect(page.locator(".chat-message .chat-text")).to_have_text(list(HOSTILE))
    expect(page.locator(".lanes .name")).to_have_text(list(HOSTILE))
    open_page(page, f"{address}/agents")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    names = [
        row["agent"] for row in csv.DictReader(download.value.path().open(encoding="utf-8-sig"))
    ]
    assert f"'{HOSTILE[2]}" in names
    for name in HOSTILE:
        click(page, page.locator("tbody tr", has_text=name))
        expect(page.locator("h1 .agent")).to_have_text(name)
        click(page, "text=All agents")


def test_a_lake_is_shown_and_rejects_a_score_with_a_message(page, serve, store):
    lake = store.parent / "lake"
    fill(store, hostile_run().spans)
    hoptrace("export", lake, "--store", store)
    hoptrace("attribute", lake)
    fill(store, hostile_run(60).spans)
    hoptrace("export", lake, "--store", store)
    address = serve(lake)
    for path in ("/", "/agents", "/handoffs", "/runs", "/doctor", "/postmortem"):
        open_page(page, address + path)
        expect(page.locator(".caveats")).to_contain_text("hoptrace attribute")
        expect(page.locator("h1")).not_to_contain_text("cannot be shown")
    fill_score(page, "1", "**wrong** year", "The whole run")
    save_score(page)
    expect(page.get_by_role("alert")).to_contain_text("The score was not saved")


def test_the_script_makes_the_readmes_screenshots(tmp_path):
    needed("chromium")
    run([sys.executable, REPOSITORY / "docs" / "screenshots.py", tmp_path])
    screenshots = sorted(path.name for path in tmp_path.iterdir())
    assert screenshots == sorted(path.name for path in (REPOSITORY / "docs").glob("*.png"))
