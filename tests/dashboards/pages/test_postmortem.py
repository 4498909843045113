"""The Post-mortem page."""

from hoptrace_analysis.findings import KINDS
from support.literal import Trace, job
from support.pages import render_page, rows, texts
from support.stores import fill


def test_advice_is_shown_once_for_each_kind_of_finding(store):
    trace = Trace()
    root = trace.root(0, 2)
    trace.agent("a", 0, 1, root, error="Boom")
    trace.agent("b", 1, 2, root, error="Bang")
    fill(store, trace.spans)
    page = render_page(store, "/postmortem?tab=findings")
    assert [row["Finding"] for row in rows(page)] == ["Error", "Error"]
    assert texts(page, "advice", "p") == [f"Error: {KINDS['error'].advice}"]


def test_a_run_without_findings_has_no_advice(store):
    fill(store, job())
    assert texts(render_page(store, "/postmortem?tab=findings"), "advice") == []
