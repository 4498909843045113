"""Pages say when a figure is partial or unknown, and controls reflect the URL."""

import re
import time

from hoptrace_analysis.reports.compare import change_text
from hoptrace_dashboards.state.url import url
from support.literal import ORIGIN_NS, Trace, job
from support.pages import LONG_NAME, card, find, render_page, rows, text, texts, tiles
from support.processes import hoptrace
from support.stores import fill

DAY = 86_400


def now():
    return time.time() - ORIGIN_NS / 1e9


def test_trends_do_not_report_no_change_without_prices_or_enough_runs(partly_priced):
    trends = text(card(render_page(partly_priced, "/"), "Trends"))
    assert "Too few runs" in trends
    assert re.search("cost is unknown for [^.]*big", trends)
    assert "No clear change" not in trends


def test_shares_of_a_partial_cost_say_that_it_is_the_known_cost(partly_priced):
    page = render_page(partly_priced, "/")
    assert texts(page, "h1")[0].endswith("b spent 67% of the known cost.")
    assert "2 of 4 agents account for 83% of the known cost" in texts(page, "h2")
    page = render_page(partly_priced, "/agents")
    assert texts(page, "h1")[0].startswith("b has the highest known cost of the priced agents")
    assert "Share of the known cost" in texts(page, "th")


def test_turn_percentiles_are_on_the_turns_tile_and_not_the_self_time_tile(partly_priced):
    shown = texts(render_page(partly_priced, "/agents?agent=b"), "tile")
    assert shown[1].endswith("p50 4.00 s, p95 4.00 s")
    assert shown[3] == "Self time1.80 s900 ms a turn"


def test_handoffs_do_not_show_unknown_figures_as_zero(partly_priced):
    shown = {
        r["Handoff"]: r for r in rows(card(render_page(partly_priced, "/handoffs"), "All handoffs"))
    }
    assert shown["a → b"]["Mean payload"] == "1.0 kB"
    assert (shown["a → b"]["Cost"], shown["a → b"]["Downstream"]) == ("$0.0160", "$0.0200+")
    assert (shown["a → absent"]["Wait"], shown["a → absent"]["Wait, p95"]) == ("", "")


def test_token_sums_are_marked_if_they_exclude_calls_without_usage(partly_priced):
    table = card(render_page(partly_priced, "/agents"), "All agents")
    shown = {row["Agent"]: row["Input"] for row in rows(table)}
    assert (shown[LONG_NAME], shown["big"]) == ("2,000+", "2,000")
    assert "14k+" in texts(table, "tfoot", "td")
    page = render_page(partly_priced, url("agents", agent=LONG_NAME))
    assert tiles(page)["Input tokens"] == rows(card(page, "Models"))[0]["Input"] == "2,000+"


def test_free_calls_are_neither_absent_nor_unpriced(store):
    store.mkdir()
    (store / "prices.toml").write_text('[models]\n"ollama/*" = { input = 0, output = 0 }\n')
    free, unpriced = Trace(), Trace()
    free.chat(0, 1, free.agent("a", 0, 1), model="ollama/llama3")
    unpriced.chat(DAY, DAY + 1, unpriced.agent("a", DAY, DAY + 1), model="home-made")
    fill(store, free.spans + unpriced.spans)
    assert "Every model call was free" in text(render_page(store, "/?until=2026-12-02"))
    assert texts(render_page(store, "/?since=all"), "h1")[0].endswith(
        "1 model call had no price, and the rest were free."
    )


def test_a_future_run_is_flagged_and_excluded_unless_all_runs_are_in_the_future(store):
    fill(store, job(now() + 3650 * DAY))
    assert (
        tiles(render_page(store, "/"))["Runs"]
        == tiles(render_page(store, "/?since=1h"))["Runs"]
        == "1"
    )
    fill(store, job(now() - 6 * DAY) + job(now() + 30))
    page = render_page(store, "/")
    assert tiles(page)["Runs"] == "2"
    assert "1 run dated in the future, and excluded" in texts(page, "headline", "note")[0]
    assert "6 hours" in texts(card(page, "Spend by agent"), "note")[0]
    assert tiles(render_page(store, "/?since=1h"))["Runs"] == "1"
    assert tiles(render_page(store, "/?since=all"))["Runs"] == "3"


def test_a_runs_low_scores_come_first_and_the_rest_are_counted(store):
    db = fill(store, job())
    for name, value in (("accuracy", 0.9), ("clarity", 0.9), ("safety", 0.1), ("toxicity", 0)):
        db.score(name, value, run_id=db.runs()["run_id"][0])
    assert (
        rows(render_page(store, "/runs"))[0]["Findings and scores"] == "safety 0.10accuracy 0.90+2"
    )


def test_a_wait_for_another_runs_message_leads_to_that_run(store):
    producers, batch = [Trace(), Trace()], Trace()
    sends = [trace.send(0.5, trace.agent("producer", 0, 1)) for trace in producers]
    batch.receive(9, 10, batch.agent("batch", 8, 12), *sends)
    fill(store, [span for trace in (*producers, batch) for span in trace.spans])
    waits = [a for a in find(render_page(store, "/postmortem"), "wait") if a.tag == "a"]
    assert waits
    for wait in waits:
        assert "This cannot be shown" not in text(render_page(store, wait.attributes["href"]))


def test_the_comparisons_controls_show_what_is_compared(demo):
    page = render_page(demo, "/compare?before=1.5")
    options = [option.attributes for option in find(page, "versions", "option")]
    assert [option["value"] for option in options if option.get("selected")][-2:] == ["1.4", "1.5"]
    assert "interval +" in texts(page, "tile")[0]
    page = render_page(demo, "/compare?before=2001-02-03..2001-02-04T05:06&after=7d..")
    values = [
        field.attributes.get("value") for field in find(page, "cohort-picker", "popover", "input")
    ]
    assert values[:4] == ["2001-02-03", None, "2001-02-04", "05:06"]
    assert texts(page, "cohort-picker", "selected") == ["Other periods"]
    assert not any("aria-current" in a.attributes for a in find(page, "cohort-picker", "a"))


def test_the_oldest_runs_first_are_marked_as_ascending(partly_priced):
    headers = find(render_page(partly_priced, "/runs?sort=oldest"), "th")
    directions = {
        text(th): th.attributes["aria-sort"] for th in headers if "aria-sort" in th.attributes
    }
    assert directions == {"Started": "ascending"}


def test_a_tiny_change_of_time_is_a_number():
    row = {"metric": "time_s", "low": -0.000012, "high": 0.00003}
    assert change_text.format_interval(row) == "-0.012 ms to +0.030 ms"


def test_expired_content_is_not_shown_as_unrecorded(store):
    trace, at = Trace(), now() - 2 * DAY
    root = trace.root(at, at + 3)
    sent = trace.send(at + 1, trace.agent("a", at, at + 1, root))
    sent.attributes["input.value"] = "hello"
    turn = trace.agent("b", at + 2, at + 3, root)
    trace.receive(at + 2, at + 2.1, turn, sent)
    fill(store, trace.spans)
    assert "Not recorded" in text(
        render_page(store, "/handoffs?sender=(entry)&receiver=a&channel=entry")
    )
    hoptrace("prune", "--content-older-than", "1d", "--store", store)
    for address in ("/handoffs", url("postmortem", span=turn.span_id)):
        shown = texts(render_page(store, address), "payload")
        assert "Expired" in shown
        assert "Not recorded" not in shown
