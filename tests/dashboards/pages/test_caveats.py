"""Where a figure is partial or unknown, the pages say so. Controls show what the URL asks for."""

import re
import time

import pytest

from hoptrace_analysis.reports.compare import change_text
from hoptrace_collector import connect
from hoptrace_dashboards.export.postmortem_html import render
from hoptrace_dashboards.state.url import url
from support.literal import ORIGIN_NS, Trace, job
from support.pages import card, draw, find, rows, text, texts, tiles
from support.processes import hoptrace
from support.stores import fill

DAY = 86_400
LONG = "checker with a long and descriptive name"


def now():
    return time.time() - ORIGIN_NS / 1e9


def relay(at, size):
    """One call has no usage, one agent has no price, and one message is never received."""
    trace = Trace()
    root = trace.root(at, at + 9)
    first = trace.agent("a", at, at + 1, root)
    trace.chat(at, at + 0.5, first)
    sent = trace.send(at + 0.9, first, size)
    trace.send(at + 0.9, first, scope="hoptrace").attributes["hoptrace.message.to"] = "absent"
    second = trace.agent("b", at + 2, at + 6, root)
    trace.receive(at + 2, at + 2.1, second, sent)
    trace.chat(at + 2.2, at + 3, second, (4000, 0))
    third = trace.agent(LONG, at + 3, at + 6, second, error="Boom")
    trace.chat(at + 3, at + 4, third)
    trace.chat(at + 4, at + 5, third, None)
    trace.chat(at + 7, at + 8, trace.agent("big", at + 7, at + 8, root), model="home-made")
    return trace.spans


@pytest.fixture(scope="module")
def partial(tmp_path_factory):
    store = tmp_path_factory.mktemp("partial") / "store"
    fill(store, relay(0, 1000) + relay(20, None))
    return store


def test_trends_give_no_all_clear_without_prices_or_enough_runs(partial):
    said = text(card(draw(partial, "/"), "Trends"))
    assert "Too few runs" in said
    assert re.search("cost is unknown for [^.]*big", said)
    assert "Nothing is clearly" not in said


def test_a_partial_bill_is_not_shared_as_if_whole(partial):
    page = draw(partial, "/")
    assert texts(page, "h1")[0].endswith("b spent 67% of the known cost.")
    assert "2 of 4 agents make 83% of the known cost" in texts(page, "h2")
    page = draw(partial, "/agents")
    assert texts(page, "h1")[0].startswith("b has the highest known cost of the priced agents")
    assert "Share of the known cost" in texts(page, "th")


def test_self_time_is_not_given_the_percentiles_of_whole_turns(partial):
    shown = texts(draw(partial, "/agents?agent=b"), "tile")
    assert shown[1].endswith("p50 4.00 s, p95 4.00 s")
    assert shown[3] == "Self time1.80 s900 ms a turn"


def test_handoffs_take_nothing_unknown_for_zero(partial):
    shown = {r["Handoff"]: r for r in rows(card(draw(partial, "/handoffs"), "All handoffs"))}
    assert shown["a → b"]["Mean payload"] == "1.0 kB"
    assert (shown["a → b"]["Cost"], shown["a → b"]["Downstream"]) == ("$0.0160", "$0.0200+")
    assert (shown["a → absent"]["Wait"], shown["a → absent"]["Wait, p95"]) == ("", "")


def test_tokens_are_marked_where_they_lack_calls_without_usage(partial):
    table = card(draw(partial, "/agents"), "All agents")
    shown = {row["Agent"]: row["Input"] for row in rows(table)}
    assert (shown[LONG], shown["big"]) == ("2,000+", "2,000")
    assert "14k+" in texts(table, "tfoot", "td")
    page = draw(partial, url("agents", agent=LONG))
    assert tiles(page)["Input tokens"] == rows(card(page, "Models"))[0]["Input"] == "2,000+"


def test_the_html_marks_partial_costs_and_has_whole_names(partial):
    html = render(connect(partial).postmortem())
    assert f"<title>{LONG}: 3.00 s, $0.00200+" in html
    assert "$0.00200+" in html[html.index("<h2>Story") : html.index("<h2>Money")]
    assert LONG in " ".join(re.findall("<tspan[^>]*>([^<]*)", html))


def test_free_calls_are_neither_absent_nor_unpriced(store):
    store.mkdir()
    (store / "prices.toml").write_text('[models]\n"ollama/*" = { input = 0, output = 0 }\n')
    free, unpriced = Trace(), Trace()
    free.chat(0, 1, free.agent("a", 0, 1), model="ollama/llama3")
    unpriced.chat(DAY, DAY + 1, unpriced.agent("a", DAY, DAY + 1), model="home-made")
    fill(store, free.spans + unpriced.spans)
    assert "Every model call was free" in text(draw(store, "/?until=2026-12-02"))
    assert texts(draw(store, "/?since=all"), "h1")[0].endswith(
        "1 model call had no price, and the rest were free."
    )


def test_a_run_in_the_future_is_flagged_and_left_out_unless_all_are(store):
    fill(store, job(now() + 3650 * DAY))
    assert tiles(draw(store, "/"))["Runs"] == tiles(draw(store, "/?since=1h"))["Runs"] == "1"
    fill(store, job(now() - 6 * DAY) + job(now() + 30))
    page = draw(store, "/")
    assert tiles(page)["Runs"] == "2"
    assert "1 run dated in the future, and left out" in texts(page, "answer", "note")[0]
    assert "6 hours" in texts(card(page, "Spend by agent"), "note")[0]
    assert tiles(draw(store, "/?since=1h"))["Runs"] == "1"
    assert tiles(draw(store, "/?since=all"))["Runs"] == "3"


def test_a_runs_low_scores_come_first_and_the_rest_are_counted(store):
    db = fill(store, job())
    for name, value in (("accuracy", 0.9), ("clarity", 0.9), ("safety", 0.1), ("toxicity", 0)):
        db.score(name, value, run_id=db.runs()["run_id"][0])
    assert rows(draw(store, "/runs"))[0]["Findings and scores"] == "safety 0.10accuracy 0.90+2"


def test_a_wait_for_another_runs_message_leads_to_that_run(store):
    producers, batch = [Trace(), Trace()], Trace()
    sends = [each.send(0.5, each.agent("producer", 0, 1)) for each in producers]
    batch.receive(9, 10, batch.agent("batch", 8, 12), *sends)
    fill(store, [span for each in (*producers, batch) for span in each.spans])
    waits = [a for a in find(draw(store, "/postmortem"), "wait") if a.tag == "a"]
    assert waits
    for wait in waits:
        assert "This cannot be shown" not in text(draw(store, wait.attributes["href"]))


def test_the_comparisons_controls_show_what_is_compared(demo):
    page = draw(demo, "/compare?before=1.5")
    options = [each.attributes for each in find(page, "versions", "option")]
    assert [each["value"] for each in options if each.get("selected")][-2:] == ["1.4", "1.5"]
    assert "interval +" in texts(page, "tile")[0]
    page = draw(demo, "/compare?before=2001-02-03..2001-02-04T05:06&after=7d..")
    values = [each.attributes.get("value") for each in find(page, "chooser", "sheet", "input")]
    assert values[:2] == ["2001-02-03T00:00", "2001-02-04T05:06"]
    assert texts(page, "chooser", "chosen") == ["Other periods"]
    assert not any("aria-current" in a.attributes for a in find(page, "chooser", "a"))


def test_the_oldest_runs_first_are_marked_as_ascending(partial):
    heads = find(draw(partial, "/runs?sort=oldest"), "th")
    marks = {text(th): th.attributes["aria-sort"] for th in heads if "aria-sort" in th.attributes}
    assert marks == {"Began": "ascending"}


def test_a_tiny_change_of_time_is_a_number():
    row = {"metric": "time_s", "low": -0.000012, "high": 0.00003}
    assert change_text.interval(row) == "-0.012 ms to +0.030 ms"


def test_expired_content_is_not_taken_for_unrecorded(store):
    trace, at = Trace(), now() - 2 * DAY
    root = trace.root(at, at + 3)
    sent = trace.send(at + 1, trace.agent("a", at, at + 1, root))
    sent.attributes["input.value"] = "hello"
    turn = trace.agent("b", at + 2, at + 3, root)
    trace.receive(at + 2, at + 2.1, turn, sent)
    fill(store, trace.spans)
    assert "Not recorded" in text(draw(store, "/handoffs?sender=(entry)&receiver=a&channel=entry"))
    hoptrace("prune", "--content-older-than", "1d", "--store", store)
    for address in ("/handoffs", url("postmortem", span=turn.span_id)):
        shown = texts(draw(store, address), "payload")
        assert "Expired" in shown
        assert "Not recorded" not in shown
