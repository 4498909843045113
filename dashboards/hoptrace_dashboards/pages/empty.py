"""The views for an empty store, an empty time range and an error."""

import shlex
from pathlib import Path

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.reports.periods import StoreStats, to_datetime
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.layout import card, headline
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.page_context import PageContext, View
from hoptrace_dashboards.state.time_range import ALL
from hoptrace_dashboards.state.url import Address, url

_EXAMPLE_SCRIPT = """\
import hoptrace

hoptrace.init({where})

@hoptrace.agent
def researcher(topic):
    with hoptrace.llm("gpt-4.1") as call:  # your model call goes here
        call.usage(input_tokens=1200, output_tokens=300)
    return f"notes on {{topic}}"

researcher("heat pumps")"""


def welcome(target: str | Path, collector_url: str | None, store: StoreStats) -> View:
    """Explain how to send a first trace. `collector_url` is None if no collector is running."""
    init_argument = f"store={str(target)!r}" if isinstance(target, Path) else f"endpoint={target!r}"
    flag = f"--store {shlex.quote(str(target))}"
    export = f"export OTEL_EXPORTER_OTLP_ENDPOINT={collector_url or 'http://127.0.0.1:4318'}"
    instructions = (
        card(
            "Trace your own agents",
            _code_block(_EXAMPLE_SCRIPT.format(where=init_argument)),
            note="Run this with Python.",
        ),
        el(
            ".stack",
            card(
                "Send a framework's traces",
                _code_block(
                    export if collector_url else f"hoptrace serve --no-ui {flag} &\n{export}"
                ),
                note="LangGraph, CrewAI, AutoGen, or anything else that exports OTLP.",
            ),
            card("Import files", _code_block(f"hoptrace import traces.jsonl {flag}")),
            card("Or explore simulated runs", _code_block("hoptrace demo --store .hoptrace-demo")),
        ),
    )
    rejection_notice = el(
        "a.notice.warn", "Some data was received but not stored", href=url("doctor")
    )
    text = "No runs yet. Send the first trace, and it will appear here."
    if store.other_traces:
        traces = plural(store.other_traces, "trace")
        text = f"No runs yet, only {traces} with no agent, model call, tool or message."
    heading = headline(
        text,
        note=["This page is watching ", el("code", str(target))],
        beside=rejection_notice if store.incidents else None,
    )
    return View("Send the first trace", [heading, el(".columns.even", instructions)])


def _code_block(text: str) -> Node:
    return el(".code", el("pre", text), el("button", "Copy", data_copy=text, type="button"))


def error_view(address: Address, error: HoptraceError) -> View:
    buttons = [el("a.button", "Go to the overview", href=url(""))]
    if address.parameters:
        buttons.insert(0, el("a.button.primary", "Reset this page", href=url(address.page)))
    text = str(error)
    return _message_view("This cannot be shown", el("p", text[:1000], role="alert"), buttons)


def no_runs(context: PageContext) -> View:
    latest: Content = [
        "The latest run started on ",
        labels.timestamp(to_datetime(context.store.last_ns), context.time.zone),
        f" {context.time.zone}.",
    ]
    all_time_url = context.address.link_with(since=ALL, until=None)
    button = el("a.button.primary", "Show all time", href=all_time_url)
    if context.filter:
        clear = el("a.button", "Clear the filter", href=context.address.link_with(where=None))
        has_range = context.time.since != ALL or context.time.until
        text = el("p", "The filter is ", el("code", str(context.filter)), ".")
        buttons = [button if has_range else None, clear]
        return _message_view(f"No run matches {context.time.phrase}", text, buttons)
    return _message_view(f"No run started {context.time.phrase}", el("p", latest), button)


def _message_view(title: str, text: Content, buttons: Content) -> View:
    return View(
        title, el("section.card.notice-page", el("h1", title, "."), text, el(".actions", buttons))
    )
