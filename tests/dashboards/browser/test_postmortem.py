"""The Post-mortem page in Chromium: tracing words, and a very large run."""

import re

import pytest
from playwright.sync_api import expect

from support.browsing import click, open_page, wait_until_rendered
from support.processes import REPOSITORY, script
from support.stores import fill
from support.swapped_figure import ANSWER, swapped_figure

pytestmark = pytest.mark.browser


def drag_across(page, element, words):
    """Select these words, which must be in one text node of the element, with the mouse."""
    element.scroll_into_view_if_needed()
    first, last = element.evaluate(
        """(element, words) => {
            const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
            while (walker.nextNode() && !walker.currentNode.data.includes(words));
            const [node, range] = [walker.currentNode, new Range()];
            range.setStart(node, node.data.indexOf(words));
            range.setEnd(node, node.data.indexOf(words) + words.length);
            const boxes = [...range.getClientRects()];
            return [boxes[0].toJSON(), boxes.at(-1).toJSON()];
        }""",
        words,
    )
    page.mouse.move(first["left"] + 1, first["top"] + first["height"] / 2)
    page.mouse.down()
    page.mouse.move(last["right"] - 1, last["top"] + last["height"] / 2, steps=5)
    page.mouse.up()
    return last


def test_words_selected_with_the_mouse_are_traced_to_their_origin(page, serve, store):
    db = fill(store, swapped_figure())
    open_page(page, f"{serve(store)}/postmortem")
    expect(page).to_have_url(re.compile("run="))
    button = page.get_by_role("button", name="Trace this")
    drag_across(page, page.locator("h1"), "answer may be wrong")
    expect(button).to_be_hidden()

    # The drag starts and ends inside a word.
    words = drag_across(page, page.locator(".opening .answer .speech"), "640 us")
    box = button.bounding_box()
    assert box["x"] < words["right"] < box["x"] + box["width"]
    assert 0 < box["y"] - words["bottom"] < 20
    click(page, button)
    expect(page).to_have_url(re.compile(r"why=8640\+users$"))
    expect(page.locator(".why .lead")).to_have_text(db.why("8640 users").summary)
    expect(page.locator(".origin mark").first).to_contain_text("8640")
    expect(page.locator(".step > header .agent")).to_have_text("analyst")
    expect(button).to_be_hidden()
    click(page, page.locator(".trail a").last)
    expect(page.locator(".step > header .agent")).to_have_text("writer")

    drag_across(page, page.locator(".step .chat-message.assistant"), "January")
    click(page, button)
    expect(page.locator(".why .lead")).to_contain_text("“January” came from")
    page.go_back()
    expect(page.locator(".why .lead")).to_contain_text("8640")
    click(page, "text=Close")
    expect(page.locator(".why")).to_have_count(0)

    # A suspect's excerpt is a link, and selecting in it does not follow it.
    db.score("correct", 0, run_id=db.runs()["run_id"][0], comment='"8640" is wrong')
    open_page(page, page.url.split("&")[0])
    drag_across(page, page.locator(".suspects a.excerpt"), "8640")
    expect(button).to_be_visible()
    assert "span=" not in page.url


def test_words_can_be_typed_on_a_phone(page, serve, store):
    fill(store, swapped_figure())
    page.set_viewport_size({"width": 400, "height": 600})
    open_page(page, f"{serve(store)}/postmortem?tab=turns")
    expect(page).to_have_url(re.compile("run="))
    wait_until_rendered(page)
    page.get_by_label("Text to trace").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("There is nothing to trace")
    page.get_by_label("Text to trace").fill(ANSWER)
    page.keyboard.press("Enter")
    expect(page.locator(".why .lead")).to_be_in_viewport()
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")


def test_a_run_of_35000_spans_stays_usable(page, serve, store):
    source = """
        import hoptrace
        from large_run import JOBS, planner, researcher, writer

        with hoptrace.run("large"):
            planner()
            for _ in range(JOBS):
                researcher()
            writer()
    """
    script(
        store.parent,
        source,
        check=False,
        PYTHONPATH=REPOSITORY / "benchmarks",
        HOPTRACE_STORE=store,
    )
    address = serve(store)
    open_page(page, f"{address}/postmortem?tab=steps")
    expect(page.locator("h1")).to_contain_text("unfilled template")
    expect(page.locator(".pager")).to_contain_text("1 to 50 of 35,004")
    assert page.locator(".view *").count() < 3000
    lane = page.locator(".lane", has_text="researcher")
    while lane.locator(".density").count():
        click(page, lane.locator(".density").nth(lane.locator(".density").count() // 2))
    click(page, lane.locator(".mark.work").last)  # Its neighbours may cover any other.
    expect(page.locator(".chat-message")).to_contain_text("Research job")

    html = page.request.get(f"{address}/download/postmortem.html", timeout=120_000).text()
    assert len(html) < 1_000_000
    page.goto("about:blank")
    page.set_content(html)
    expect(page.locator(".lanes .name")).to_have_text(["planner", "researcher", "writer"])
    expect(page.locator(".arrow.fault")).to_have_count(2)
    expect(page.locator(".mark.send.suspect")).to_be_visible()
