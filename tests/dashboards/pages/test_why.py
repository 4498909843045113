"""Tracing words on the Post-mortem page."""

import pytest

from hoptrace_dashboards.state.url import url
from support.literal import Trace
from support.pages import HOSTILE, find, render_page, texts
from support.stores import fill
from support.swapped_figure import swapped_figure


def traced(store, text, **parameters):
    return render_page(store, url("postmortem", why=text, **parameters))


def links(node, *names):
    return [link.attributes["href"] for link in find(node, *names, "a")]


def selected(page):
    return find(page, "step")[0].attributes["key"]


def test_the_card_shows_the_report_and_selects_its_origin(store):
    report = fill(store, swapped_figure()).why("8640")
    page = traced(store, "8640")
    assert texts(page, "why", "lead") == [report.summary]
    assert texts(page, "origin", "mark") == ["8640"]
    assert texts(page, "nearest", "mark") == ["6840"]
    assert texts(page, "given", "dd") == report.given["excerpt"].to_list()
    assert links(page, "trail") == [
        url("postmortem", why="8640", run=report.run_id, span=span_id)
        for span_id in report.path["span_id"]
    ]
    assert selected(page) == report.origin["span_id"]
    last = report.path["span_id"][-1]
    assert selected(traced(store, "8640", span=last)) == last


def test_a_path_leads_into_the_run_that_fed_this_one(store):
    earlier, later = Trace(), Trace()
    analyst = earlier.agent("analyst", 0, 2)
    content = {"input.value": "Count the users.", "output.value": "There are 8640 users."}
    origin = earlier.chat(0, 1, analyst, more=content)
    sent = earlier.send(1.5, analyst)
    sent.attributes["input.value"] = content["output.value"]
    writer = later.agent("writer", 3600, 3603, later.root(3600, 3603))
    later.receive(3600, 3600.1, writer, sent)
    content = {"input.value": "There are 8640 users.", "output.value": "We have 8640 users."}
    repeated = later.chat(3601, 3602, writer, more=content)
    fill(store, earlier.spans, later.spans)
    page = traced(store, "8640", run=later.id)
    assert links(page, "origin") == [url("postmortem", run=earlier.id, span=origin.span_id)]
    assert texts(page, "origin", "tag") == [f"in run {earlier.id[:8]}"]
    assert selected(page) == repeated.span_id


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "There is nothing to trace"),
        ("…", "There is nothing to trace"),
        ("x" * 1001, "The text has 1,001 characters"),
    ],
    ids=["blank", "punctuation", "long"],
)
def test_a_refused_text_gets_its_message_and_the_rest_of_the_page(store, text, message):
    fill(store, swapped_figure())
    page = traced(store, text)
    assert texts(page, "why", "problem")[0].startswith(message)
    assert not any("why=" in link for link in links(page, "tabs"))
    assert find(page, "timeline")


def test_words_that_are_not_found_come_with_what_is_missing(store):
    trace = Trace()
    trace.chat(0, 1, trace.agent("a", 0, 1))
    fill(store, trace.spans)
    page = traced(store, "8640")
    assert "is not in what was recorded" in texts(page, "why", "lead")[0]
    assert "1 model answer that was not recorded" in texts(page, "why", "problem")[0]


@pytest.mark.parametrize("text", HOSTILE[:2])
def test_traced_text_stays_text(store, text):
    fill(store, swapped_figure(stated=text, name=HOSTILE[0]))
    page = traced(store, text)
    assert texts(page, "opening", "answer", "mark") == [text]
    assert not find(page, "img")
