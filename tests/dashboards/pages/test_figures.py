"""The pages show the same figures as the commands."""

import re

import pytest

from hoptrace_analysis.formatting.humanize import count, duration, money, percent, share
from hoptrace_analysis.reports.compare import change_text
from hoptrace_collector import connect
from hoptrace_dashboards.state.url import url
from support.literal import Trace
from support.pages import card, find, render_page, rows, text, texts, tiles
from support.stores import fill

DAY = 86_400
SECOND_DAY = "since=2026-12-02&until=2026-12-03"


def job(start, seconds=1, error=None, attributes=None, **costs):
    """Each agent's cost is in thousandths of a dollar. With None, its call has no price."""
    trace = Trace()
    root = trace.root(start, start + seconds, error=error, attributes=attributes)
    for name, cost in costs.items():
        turn = trace.agent(name, start, start + seconds, root)
        model = "gpt-4.1" if cost else "home-made"
        trace.chat(start, start + seconds, turn, ((cost or 1) * 500, 0), model)
    return trace.spans


def test_the_overview_compares_a_period_with_the_previous_one(store):
    earlier = [job(0, 2, a=10), job(50, 4, "Boom", a=10)]
    later = [job(DAY + n, n, a=12, b=4, c=3, d=1) for n in (1, 2, 3)]
    fill(store, *earlier, *later, job(2 * DAY, a=500))
    page = render_page(store, f"/?{SECOND_DAY}")
    assert texts(page, "h1")[0].replace(" 2026", "") == (
        "3 runs on 2 Dec cost $0.0600, 200% more than the period before. "
        "a moved most: +$0.0160, through more runs and longer prompts."
    )
    assert texts(page, "tile") == [
        "Total cost$0.0600↑ 200%was $0.0200",
        "Runs3↑ 50%was 2",
        "Cost per run$0.0200↑ 100%was $0.0100",
        "Failure rate0%↓ 50.0 ptwas 50%",
        "Duration, p502.00 s↓ 33%was 3.00 s",
        "Duration, p952.90 s↓ 26%was 3.90 s",
    ]
    assert [
        row["Cost"] for row in rows(card(page, "2 of 4 agents account for 80% of the cost"))
    ] == [
        "$0.0360",
        "$0.0120",
        "$0.00900",
        "$0.00300",
    ]


def test_totals_are_not_compared_with_an_incomplete_previous_period(store):
    fill(store, job(DAY - 60, a=1), job(DAY + 60, a=10))
    page = render_page(store, f"/?{SECOND_DAY}")
    assert "more than" not in texts(page, "h1")[0]
    assert "of which the store has only a part" in text(page)
    assert texts(page, "tile")[:3] == [
        "Total cost$0.0100was $0.00100",
        "Runs1was 1",
        "Cost per run$0.0100↑ 900%was $0.00100",
    ]


def test_every_total_that_excludes_unpriced_calls_is_flagged(store):
    fill(store, job(0, a=2), job(DAY, a=4, b=None), job(DAY + 9, b=None))
    page = render_page(store, f"/?{SECOND_DAY}")
    assert "cost $0.00400+ 2 unpriced." in texts(page, "h1")[0]
    assert texts(page, "tile")[0] == "Total cost$0.00400+ 2 unpricedwas $0.00200"
    assert tiles(page)["Cost per run"] == "$0.00200+"
    assert texts(page, "notice") == ["1 problem with these traces"]
    assert "2 model calls to a model with no known price" in text(render_page(store, "/doctor"))
    agents = card(render_page(store, f"/agents?{SECOND_DAY}"), "All agents")
    assert [row["Cost"] for row in rows(agents)] == ["$0.00400", "? 2 unpriced"]
    assert texts(agents, "tfoot", "td")[1] == "$0.00400+ 2 unpriced"
    runs = rows(render_page(store, f"/runs?{SECOND_DAY}"))
    assert [row["Cost"] for row in runs] == ["? 1 unpriced", "$0.00400+ 1 unpriced"]
    assert "unknown" in texts(render_page(store, "/?since=2026-12-02T00:00:05"), "h1")[0]


def test_the_time_range_defaults_to_one_with_runs(store, demo):
    fill(store, job(-400 * DAY, a=1))
    assert texts(render_page(store, "/"), "h1")[0].startswith("1 run over all time cost $0.00100")
    assert "in the last 7 days" in texts(render_page(demo, "/"), "h1")[0]
    assert texts(render_page(store, "/?since=7d"), "h1") == ["No run started in the last 7 days."]


@pytest.mark.parametrize("since", ["7d", "all"])
def test_the_demos_tables_match_the_commands(demo, since):
    db, scope = connect(demo), {"since": None if since == "all" else since}
    runs = db.runs(**scope)
    assert tiles(render_page(demo, f"/?since={since}")) == {
        "Total cost": money(runs["cost_usd"].sum()),
        "Runs": count(runs.height),
        "Cost per run": money(runs["cost_usd"].mean()),
        "Failure rate": percent((runs["status"] == "error").mean()),
        "Duration, p50": duration(runs["duration_s"].quantile(0.5, "linear")),
        "Duration, p95": duration(runs["duration_s"].quantile(0.95, "linear")),
    }
    shown = rows(card(render_page(demo, f"/agents?since={since}"), "All agents"))
    assert [(r["Agent"], r["Cost"], r["Self time"], r["Critical path"]) for r in shown] == [
        (
            a["agent"],
            money(a["cost_usd"]),
            duration(a["self_s"]),
            share(a["critical_s"], runs["duration_s"].sum()),
        )
        for a in db.agents(**scope).to_dicts()
    ]
    shown = rows(card(render_page(demo, f"/handoffs?since={since}"), "All handoffs"))
    assert [(r["Handoff"], r["Cost"], r["Wait"], r["Errors"]) for r in shown] == [
        (
            f"{h['sender']} → {h['receiver']}",
            money(h["cost_usd"]),
            "" if h["wait_p95_s"] is None else duration(h["wait_s"]),
            str(h["errors"]),
        )
        for h in db.handoffs(**scope).to_dicts()
    ]


def test_a_bar_leads_to_the_runs_that_it_sums(demo):
    bars = [slot for slot in find(render_page(demo, "/"), "slot") if slot.tag == "a"]
    for bar in (bars[0], bars[len(bars) // 2], bars[-1]):
        total = texts(bar.attributes["tip"], "sum", "b")[0]
        assert f"cost {total}," in texts(render_page(demo, bar.attributes["href"]), "h1")[0]


def test_the_demos_regression_shows_in_the_trends_and_the_comparison(demo):
    assert "researcher is more expensive" in text(card(render_page(demo, "/"), "Trends"))
    for cohorts in (
        {},
        {"before": "1.5", "after": "1.4"},
        {"after": "7d.."},
        {"agent": "researcher"},
    ):
        comparison, page = (
            connect(demo).compare(**cohorts),
            render_page(demo, url("compare", **cohorts)),
        )
        assert " ".join(texts(page, "h1") + texts(page, "lead")) == comparison.summary
        cost = comparison.changes.filter(subject="researcher", metric="cost_usd").row(0, named=True)
        shown = next(r for r in rows(card(page, "Agent by agent")) if r["Agent"] == "researcher")
        assert shown["Cost"] == (
            f"{money(cost['before'])} → {money(cost['after'])} "
            f"{change_text.format_relative(cost)}{change_text.format_interval(cost)}"
        )


def test_handoffs_are_weighted_and_shown_by_example(demo):
    def thickest(by):
        edges = [
            e
            for e in find(render_page(demo, f"/handoffs?since=all&by={by}"), "edge")
            if find(e, "line")
        ]
        edge = max(edges, key=lambda e: float(find(e, "line")[0].attributes["stroke-width"]))
        return texts(edge.attributes["tip"], "title")[0]

    assert (thickest("cost"), thickest("wait")) == ("planner → researcher", "analyst → writer")
    page = render_page(demo, "/handoffs?since=all&sender=analyst&receiver=writer&channel=state")
    assert all("growth" in payload for payload in texts(card(page, "Example payloads"), "payload"))
    pending = rows(card(page, "Messages still pending"))
    assert len(pending) == connect(demo).handoffs()["pending"].sum() > 0
    assert pending[0]["Payload"].startswith("task: Plan a follow-up")


@pytest.mark.parametrize(
    ("filters", "where"),
    [
        ({"status": "error"}, "status = 'error'"),
        ({"agent": "editor"}, "run_id in (select run_id from turns where agent = 'editor')"),
        ({"finding": "any"}, "run_id in (select run_id from findings)"),
        (
            {"finding": "error", "agent": "writer"},
            "run_id in (select run_id from findings where kind = 'error' and agent = 'writer')",
        ),
        ({"user": "morning-desk", "version": "1.5"}, "user = 'morning-desk' and version = '1.5'"),
        ({"session": "morning-desk-50"}, "session = 'morning-desk-50'"),
        ({"tag": "desk=food"}, "(tags ->> 'desk') = 'food'"),
        ({"tag": "desk"}, "(tags ->> 'desk') is not null"),
        ({"text": "COCOA"}, "name like '%cocoa%'"),
        (
            {"text": "429 too"},
            "run_id in (select run_id from findings where summary like '%429 Too%')",
        ),
        (
            {"text": "Plan a follow-up", "content": 1},
            "run_id in (select run_id from messages where preview like '%follow-up%')",
        ),
    ],
)
def test_runs_are_filtered(demo, filters, where):
    expected = connect(demo).sql(f"from runs where {where} order by started_at desc")["run_id"]
    page = render_page(demo, url("runs", since="all", **filters))
    assert re.match(f"{len(expected)} matching runs? ", texts(page, "h1")[0])
    assert texts(page, "tbody", "id") == [run_id[:8] for run_id in expected[:50]]


def test_an_agents_worst_runs_are_ranked_by_failure_then_low_score_then_cost(store):
    failing = Trace()
    failing.chat(9, 10, failing.agent("a", 9, 10, error="Boom"), (500, 0))
    fill(store, job(0, a=5, b=90), job(3, a=7), failing.spans, job(12, 4, a=2))

    def costs(order):
        page = render_page(store, f"/agents?agent=a&runs={order}")
        return [row["Agent's cost"] for row in rows(card(page, "Worst runs"))]

    assert costs("worst") == ["$0.00100", "$0.00700", "$0.00500", "$0.00200"]
    assert costs("cost") == ["$0.00700", "$0.00500", "$0.00200", "$0.00100"]
    assert costs("slowest")[0] == "$0.00200"
    latest, *_, first = connect(store).runs()["run_id"]
    connect(store).score("grounded", 0.1, run_id=latest, agent="a")
    connect(store).score("toxicity", 0.0, run_id=first, agent="a")
    assert costs("worst") == ["$0.00100", "$0.00200", "$0.00700", "$0.00500"]


def test_the_scores_tab_says_what_each_score_applies_to(store):
    trace = Trace()
    call = trace.chat(0, 1, trace.agent("writer", 0, 1))
    db = fill(store, trace.spans)
    db.score("overall", 1, run_id=trace.id)
    db.score("style", 1, run_id=trace.id, agent="writer")
    db.score("facts", 1, span_id=call.span_id)
    shown = rows(render_page(store, "/postmortem?tab=scores"))
    assert {row["Score"]: row["Applies to"].strip() for row in shown} == {
        "overall 1.00": "The whole run",
        "style 1.00": "writer",
        "facts 1.00": "writer chat gpt-4.1",
    }
