"""Moving through a run, and using controls while a page is on its way, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from hoptrace_collector.server.access import Access
from hoptrace_dashboards.server.launch import run_dashboards
from support.browsing import wait_until_rendered
from support.literal import Trace
from support.stores import fill

pytestmark = pytest.mark.browser
# Sends key presses with no time between them for a page to arrive.
PRESS = """([key, count, repeat]) => {
    for (let n = 0; n < count; n++) {
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key, repeat, bubbles: true }));
    }
}"""


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    trace, said = Trace(), [{"role": "system", "content": "Be brief."}]
    turn = trace.agent("coder", 0, 60)
    for at in range(60):
        said.append({"role": "user", "content": f"Step {at}. {'word ' * 900}The end."})
        trace.chat(at, at + 1, turn, more={"gen_ai.input.messages": json.dumps(said)})
    store = tmp_path_factory.mktemp("loop") / "store"
    fill(store, trace.spans)
    with run_dashboards(store, Access(), 0) as port:
        yield f"http://127.0.0.1:{port}", f"/postmortem?run={trace.id}&tab=steps"


def test_keys_move_through_the_steps_and_folds_open_in_place(page, long_run):
    page.goto("".join(long_run))
    position = page.locator(".step-controls .note")
    page.locator("tbody tr").nth(48).click()
    expect(position).to_have_text("Step 49 of 61")
    page.evaluate(PRESS, ["j", 5, False])
    expect(position).to_have_text("Step 54 of 61")
    expect(page.locator(".pager")).to_contain_text("51 to 61")
    page.evaluate(PRESS, ["k", 30, True])
    wait_until_rendered(page)
    expect(position).to_have_text("Step 53 of 61")

    expect(page.locator(".step .chat-text")).to_have_text([re.compile("^Step 51")])
    page.locator(".step .chat-text").get_by_text("Show all").click()
    expect(page.locator(".step .chat-text")).to_contain_text("The end.")
    page.get_by_text("52 messages, as in the previous call").click()
    expect(page.locator(".step .chat-text")).to_have_count(53)
    page.locator("[name=find]").press_sequentially("jk")
    expect(page.locator("[name=find]")).to_have_value("jk")
    expect(position).to_have_text("Step 53 of 61")


def test_a_tap_on_a_phone_leads_to_the_step_and_back(page, long_run):
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto("".join(long_run))
    row = page.locator("tbody tr").nth(40)
    row.click()
    expect(page.locator(".step-controls .note")).to_have_text("Step 41 of 61")
    expect(page.locator(".step h2")).to_be_in_viewport()
    page.get_by_label("Next step").click()
    expect(page.locator(".step-controls .note")).to_have_text("Step 42 of 61")
    expect(row).not_to_be_in_viewport()
    page.get_by_text("Go back").click()
    expect(row).to_be_in_viewport()


def test_no_change_is_lost_while_a_page_is_on_its_way(page, long_run):
    page.goto(f"{long_run[0]}/runs?since=all")
    text, tick = page.locator(".filters [name=text]"), page.locator(".check input")
    text.fill("brief")
    tick.hover()
    page.mouse.down()  # Leaving the field submits it, and its page arrives in mid-click.
    expect(page).to_have_url(re.compile("text=brief"))
    page.wait_for_function("() => Boolean(document.querySelector('.root').waiting)")
    page.mouse.up()
    expect(page).to_have_url(re.compile("content=1"))
    wait_until_rendered(page)
    expect(tick).to_be_checked()

    page.evaluate(
        """() => {
            const set = (name, value, events) => {
                const control = document.querySelector(`[name=${name}]`);
                control.value = value;
                events.forEach((type) => control.dispatchEvent(new Event(type, { bubbles: true })));
            };
            set("where-status", "ok", ["input", "change"]);
            document.querySelector(".check input").click();
            set("user", "half typed", ["input"]);
        }"""
    )
    wait_until_rendered(page)
    assert ("status%3Dok" in page.url, "content" in page.url) == (True, False)
    expect(page.locator("[name=where-status]")).to_have_value("ok")
    expect(page.locator("[name=user]")).to_have_value("half typed")
    page.go_back()
    expect(tick).to_be_checked()
    expect(page.locator("[name=user]")).to_have_value("")
