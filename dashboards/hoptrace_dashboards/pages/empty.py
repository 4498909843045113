"""What to show when there is nothing to show."""

import shlex
from pathlib import Path

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports.periods import StoreStats, to_datetime
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.layout import answer, card
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.page_context import PageContext, View
from hoptrace_dashboards.state.time_range import ALL
from hoptrace_dashboards.state.url import Address, url

_SCRIPT = """\
import hoptrace

hoptrace.init({where})

@hoptrace.agent
def researcher(topic):
    with hoptrace.llm("gpt-4.1") as call:  # your model call goes here
        call.usage(input_tokens=1200, output_tokens=300)
    return f"notes on {{topic}}"

researcher("heat pumps")"""


def welcome(target: str | Path, collector: str | None, store: StoreStats) -> View:
    """`collector` is the URL of the one that is running, if one is."""
    where = f"store={str(target)!r}" if isinstance(target, Path) else f"endpoint={target!r}"
    flag = f"--store {shlex.quote(str(target))}"
    export = f"export OTEL_EXPORTER_OTLP_ENDPOINT={collector or 'http://127.0.0.1:4318'}"
    ways = (
        card(
            "Trace your own agents",
            _code(_SCRIPT.format(where=where)),
            note="Run this with Python.",
        ),
        el(
            ".stack",
            card(
                "Send a framework's traces",
                _code(export if collector else f"hoptrace serve --no-ui {flag} &\n{export}"),
                note="LangGraph, CrewAI, AutoGen, or anything else that exports OTLP.",
            ),
            card("Import files", _code(f"hoptrace import traces.jsonl {flag}")),
            card(
                "Or look round with simulated runs", _code("hoptrace demo --store .hoptrace-demo")
            ),
        ),
    )
    lost = el("a.notice.warn", "Something was sent, and was not stored", href=url("doctor"))
    opening = answer(
        "No runs yet. Send the first trace, and it will appear here.",
        note=["This page is watching ", el("code", str(target))],
        beside=lost if store.incidents else None,
    )
    return View("Send the first trace", [opening, el(".columns.even", ways)])


def _code(text: str) -> Node:
    return el(".code", el("pre", text), el("button", "Copy", data_copy=text, type="button"))


def failure(address: Address, error: HoptraceError) -> View:
    ways = [el("a.button", "Go to the overview", href=url(""))]
    if address.parameters:
        ways.insert(0, el("a.button.primary", "Start this page afresh", href=url(address.page)))
    text = str(error)
    return _alone("This cannot be shown", el("p", text[:1000], role="alert"), ways)


def no_runs(visit: PageContext) -> View:
    latest: Content = [
        "The latest began on ",
        labels.when(to_datetime(visit.store.last_ns)),
        " UTC.",
    ]
    everything = visit.address.but(since=ALL, until=None)
    way = el("a.button.primary", "Show all time", href=everything)
    return _alone(f"No run began {visit.time.phrase}", el("p", latest), way)


def _alone(title: str, text: Content, ways: Content) -> View:
    return View(title, el("section.card.alone", el("h1", title, "."), text, el(".actions", ways)))
