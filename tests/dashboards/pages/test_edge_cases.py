"""Unusual stores and URLs: empty, very large, hostile or invalid."""

from contextlib import closing

import orjson
import pytest

from hoptrace_analysis.reports.periods import store_stats
from hoptrace_collector.client.query import open_query
from hoptrace_collector.store.file import DATABASE_FILE, DatabaseFile
from hoptrace_dashboards.router import PAGES, Site
from hoptrace_dashboards.state.url import Address, url
from support.literal import Trace
from support.pages import card, hostile_run, render_page, rows, text, texts
from support.processes import RECORDINGS, collector, post
from support.stores import fill, load

pytestmark = pytest.mark.slow

TABS = ("findings", "handoffs", "cost", "state", "scores", "steps")
ERROR_HEADING = "This cannot be shown."


def render_or_raise(site, query, address):
    """Render a page, raising any error that the page would otherwise display."""
    tree = site.render(query, Address.parse(address), store_stats(query)).tree
    orjson.dumps(tree)
    return tree


def test_every_recording_can_be_read_down_to_its_prompts(store):
    db, site = load(store, *RECORDINGS.glob("*/*.jsonl")), Site(store)
    calls = "select run_id, max(span_id), max(turn_id) from calls where kind = 'model' group by 1"
    runs, as_chat = db.sql(calls).rows(), 0
    with open_query(store) as query:
        for page in PAGES:
            render_or_raise(site, query, url(page))
        for index, (run_id, call, turn) in enumerate(runs):
            for tab, span in ((TABS[index % len(TABS)], turn), ("handoffs", call)):
                page = render_or_raise(
                    site, query, url("postmortem", run=run_id, span=span, tab=tab)
                )
                assert not any('{"' in cell for cell in texts(page, "td"))
            as_chat += "Conversation" in texts(page, "h3")
    assert as_chat >= len(runs) * 2 / 3  # The others were recorded without content.


def test_a_data_url_of_5_mb_is_a_short_preview_with_its_size(store):
    trace = Trace()
    turn = trace.agent("viewer", 0, 130)
    for second in range(128):
        trace.tool("step", second, second + 1, turn)
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 5 * 10**6}}
    words = {"type": "text", "text": "word " * 200_000}
    prompt = orjson.dumps([{"role": "user", "content": [image, words]}]).decode()
    call = trace.chat(128, 129, turn, more={"gen_ai.input.messages": prompt})
    fill(store, trace.spans)
    page = render_page(store, url("postmortem", span=call.span_id))
    shown, truncated = texts(page, "chat-message", "chat-text")
    assert (shown, truncated[-16:]) == ("[image/png, 5.0 MB]Show all 5.0 MB", "…Show all 1.0 MB")
    for shown in (page, render_page(store, url("postmortem", span=turn.span_id))):
        assert len(orjson.dumps(shown)) < 200_000


def test_a_million_rows_are_paged_in_sql_and_their_total_is_shown(store):
    trace = Trace()
    trace.chat(0, 1, trace.agent("a", 0, 1))
    fill(store, trace.spans)
    with closing(DatabaseFile(store / DATABASE_FILE)) as file, file.cursor() as db:
        db.execute("""
            insert into internal.runs select runs.* replace (
                format('{:08x}', n) || repeat('0', 24) as run_id,
                run_start_ns - n * 1000 as run_start_ns
            ) from internal.runs, range(1, 1000000) copies (n)
        """)
    fetched = []
    with open_query(store) as query:

        def counted(sql, parameters):
            fetched.append((frame := query(sql, parameters)).height)
            return frame

        page = render_or_raise(Site(store), counted, "/runs?page=10001")
    assert texts(page, "pager")[0].startswith("500,001 to 500,050 of 1,000,000")
    assert texts(page, "tbody", "id")[0] == f"{500_000:08x}"
    assert max(fetched) == 50


@pytest.mark.parametrize("value", ["", "0", "-1", "1e999", "nan", "9" * 30, "'; --", "\x00", "²"])
def test_no_parameter_can_break_a_page(store, value):
    fill(store, hostile_run().spans, hostile_run(60).spans)
    site = Site(store)
    for page, names in {
        "runs": "page sort status agent finding session user version tag text content",
        "agents": "page sort runs",
        "handoffs": "page by sender receiver channel",
        "postmortem": "page tab from to find",
        "compare": "before after agent split",
    }.items():
        tree = render_page(site, url(page, **dict.fromkeys(names.split(), value)))
        assert texts(tree, "h1") != [ERROR_HEADING], text(tree)


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("/?since=yesterday", "'yesterday' is not a time"),
        ("/runs?since=2026-12-02&until=2026-12-01", "ends before it begins"),
        ("/agents?agent=nobody", "no agent named 'nobody'"),
        ("/postmortem?run=zz", "no run has an id that starts with 'zz'"),
        ("/postmortem?span=zz", "no span of run"),
        ("/compare?before=1&after=2", "the version '1'"),
    ],
)
def test_an_error_in_the_url_is_explained(store, address, cause):
    fill(store, hostile_run().spans)
    assert cause in text(render_page(store, address))


def test_an_unreadable_store_is_explained(store):
    store.write_text("")
    assert "is a file, and a store is a folder" in text(render_page(store, "/"))


def test_an_empty_store_is_not_created_and_reports_rejected_requests(store):
    for page in ("", "runs", "postmortem", "compare"):
        assert texts(render_page(store, url(page)), "h1")[0].startswith("No runs yet")
    assert not store.exists()
    with collector(store) as server:
        assert post(server.traces, b"{")[0] == 400
        assert texts(render_page(store, "/"), "notice") == ["Some data was received but not stored"]
        assert "1 request rejected by the collector" in text(render_page(store, "/doctor"))


def test_runs_with_no_agents_and_no_duration_have_pages(store):
    trace = Trace()
    trace.span("GET /", 0, 0, trace.root(0, 0))
    fill(store, trace.spans)
    for address in (*map(url, PAGES), *(url("postmortem", tab=tab) for tab in TABS)):
        assert texts(render_page(store, address), "h1") != [ERROR_HEADING]


def test_many_agents_are_paginated_and_summarised(store):
    trace = Trace()
    boss = trace.agent("boss", 0, 200)
    for number in range(150):
        trace.chat(number, number + 1, trace.agent(f"worker {number}", number, number + 1, boss))
    fill(store, trace.spans)
    assert "and 143 more" in text(render_page(store, "/"))
    assert len(rows(card(render_page(store, "/agents?page=4"), "All agents"))) == 1
    assert "the top 40 of 151 handoffs" in text(render_page(store, "/handoffs"))
    assert "91 more agents under Steps" in text(render_page(store, "/postmortem"))
    assert len(rows(render_page(store, "/postmortem?tab=steps&find=WORKER+149"))) == 2
