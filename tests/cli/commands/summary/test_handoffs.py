"""A handoff's rate of failure covers all the channels between its two agents."""

from contextlib import suppress

import polars as pl

import hoptrace
from hoptrace_analysis.reports.totals import failing_pairs
from support import processes
from support.pages import card, render_page, text, texts


@hoptrace.agent("researcher")
def researcher(number):
    return [] if number % 8 < 3 else [f"a fact about topic {number}"]


@hoptrace.agent("writer")
def writer(notes):
    return notes[0].upper()


def test_failures_on_an_empty_result_count_against_every_handoff_of_the_pair(traced, store):
    for number in range(160):
        with suppress(IndexError), hoptrace.run("article"):
            writer(researcher(number))
    db = traced()
    columns = "channel", "count", "errors", "pair_count", "pair_errors"
    rows = db.handoffs().filter(receiver="writer").select(columns).sort("channel").rows()
    assert rows == [("order", 60, 60, 160, 60), ("value", 100, 0, 160, 60)]
    assert db.trends().handoffs.select(columns).rows() == rows[:1]
    assert db.trends().handoffs["error_rate"].to_list() == [0.375]

    def printed(command):
        return " ".join(processes.hoptrace(command, "--store", store).stdout.split())

    assert "researcher → writer 160 60 37.5%" in printed("trends")
    assert "researcher → writer failed 60 of 160 times" in printed("handoffs")
    assert "writer failed60 of 160" in text(card(render_page(store, "/"), "Trends"))
    [headline] = texts(render_page(store, "/handoffs?by=errors"), "h1")
    assert headline == "researcher → writer fails most: 60 of 160 times."


def test_pairs_are_ranked_by_their_failure_rate_on_all_channels():
    rows = pl.DataFrame(
        [
            ("a", "b", "call", 4, 4, 10),
            ("a", "c", "value", 2, 5, 10),
            ("a", "c", "order", 3, 5, 10),
            ("a", "d", "call", 0, 0, 10),
        ],
        ["sender", "receiver", "channel", "errors", "pair_errors", "pair_count"],
        orient="row",
    )
    assert failing_pairs(rows)["receiver", "channel"].rows() == [("c", "order"), ("b", "call")]
