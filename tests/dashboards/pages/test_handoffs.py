"""The Handoffs page: its rankings, its sorting and its examples."""

import pytest

from hoptrace_collector import connect
from hoptrace_dashboards.router import Site
from hoptrace_dashboards.state.url import url
from support.literal import Trace
from support.pages import card, find, message_run, render_page, rows, text, texts
from support.stores import fill, recorded_spans


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    runs = [
        message_run(
            n * 100,
            "a",
            "b",
            payload=None if not 20 <= n <= 200 else "long " * 50 if n == 30 else f"note {n}",
            wait=9 if n == 77 else 0.1,
            fails=n % 10 == 0,
        )
        for n in range(250)
    ]
    runs += [message_run(n * 100 + 20, "b", "c", fails=True) for n in range(13)]
    runs += [message_run(40, "D", "e", wait=50, fails=True)]
    store = tmp_path_factory.mktemp("handoffs") / "store"
    fill(store, [span for spans in runs for span in spans])
    return Site(store)


def listed(page, title="Handoff"):
    return [row[title] for row in rows(card(page, "All handoffs"))]


def examples(page):
    items = find(card(page, "Example payloads"), "item")
    return {texts(item, "link")[0]: texts(item, "payload")[0] for item in items}


def link(node, title):
    return next(a.attributes["href"] for a in find(node, "a") if text(a) == title)


def test_failures_are_ranked_by_their_rate_allowing_for_chance(site):
    page = render_page(site, "/handoffs?by=errors")
    assert texts(page, "h1") == ["b → c fails most: 13 of 13 times."]
    assert listed(page)[:3] == ["b → c", "a → b", "D → e"]
    assert listed(page, "Failure rate")[:4] == ["100%", "10%", "100%", "0%"]
    db = connect(site.target)
    assert db.trends().handoffs["receiver"].to_list() == ["c", "b", "e"]
    assert db.handoffs().filter(sender="a")["error_rate"].item() == 0.1


def test_every_column_sorts_both_ways(site):
    page = render_page(site, "/handoffs?by=errors")
    table = card(page, "All handoffs")
    orders = {}
    for title in texts(table, "th"):
        once = render_page(site, link(table, title))
        twice = render_page(site, link(card(once, "All handoffs"), title))
        orders[title] = listed(once, title), listed(twice, title)
        known = [[cell for cell in order if cell] for order in orders[title]]
        assert known[0] == known[1][::-1]
        assert orders[title][1][: len(known[1])] == known[1]
        assert texts(twice, "h1") == texts(page, "h1")
    assert orders["Handoff"][0][-3:] == ["a → b", "b → c", "D → e"]
    assert orders["Errors"][0][:3] == ["25", "13", "1"]
    assert orders["Failure rate"][0][:3] == ["100%", "100%", "10%"]


def test_the_heading_and_the_examples_are_of_one_handoff(site):
    page = render_page(site, url("handoffs", sender="b", receiver="c", channel="message"))
    assert texts(page, "h1")[0].startswith("b → c cost $0.0260")
    for ranking, route in {"Wait": "D → e", "Failures": "b → c", "Cost": "a → b"}.items():
        ranked = render_page(site, link(card(page, "The team"), ranking))
        assert texts(ranked, "h1", "route") == texts(ranked, "example-route", "route") == [route]


def test_examples_have_the_longest_wait_and_the_latest_recorded_payload(site):
    assert examples(render_page(site, "/handoffs")) == {
        "The latest": "Not recorded",
        "The latest that failed": "Not recorded",
        "The longest wait": "note 77",
        "The largest": "long " * 50,
        "The latest that was recorded": "note 200",
    }
    by_wait = url("handoffs", by="wait", sender="a", receiver="b", channel="message")
    assert next(iter(examples(render_page(site, by_wait)))) == "The longest wait"


def test_examples_match_the_filter_when_runs_start_together(store):
    runs = message_run(0, "a", "b", "fine", wait=5), message_run(0, "a", "b", "bad", fails=True)
    fill(store, *runs)
    for status, shown in (("ok", "fine"), ("error", "bad")):
        page = render_page(store, f"/handoffs?where=status={status}")
        assert set(examples(page).values()) == {shown}


def test_a_senders_result_is_labelled_with_its_own_size(store):
    fill(store, recorded_spans("langgraph_openinference"))
    address = url("handoffs", sender="supervisor", receiver="writer", channel="transfer")
    item = find(render_page(store, address), "examples", "item")[0]
    assert texts(item, "payload") == ["gotowriter"]
    assert " 17 B" in texts(item, "item-header")[0]
    assert texts(item, "note") == [
        "This is the sender's result. The receiver was given 2.8 kB in all."
    ]


def test_an_agents_most_expensive_runs_are_told_apart_when_they_start_together(store):
    def run(at, tokens):
        trace = Trace()
        trace.chat(at, at + 1, trace.agent("a", at, at + 1), (tokens, 0))
        return trace.spans

    together = [span for _ in range(9) for span in run(0, 1000)]
    apart = [span for n in range(8) for span in run(10 + n, 2000 + 1000 * n)]
    fill(store, together + apart)
    shown = rows(card(render_page(store, "/agents?agent=a&runs=cost"), "Worst runs"))
    assert [row["Agent's cost"] for row in shown[::7]] == ["$0.0180", "$0.00400"]
