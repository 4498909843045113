"""The card of example payloads on the Handoffs page."""

from collections.abc import Iterable

import polars as pl

from hoptrace_analysis.formatting.humanize import duration, size
from hoptrace_analysis.reports.periods import to_datetime
from hoptrace_analysis.reports.run import turn_content
from hoptrace_analysis.reports.summary import agent_details, handoff_details
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.layout import Row, card
from hoptrace_dashboards.components.payloads import payload
from hoptrace_dashboards.markup import Node, el, join_parts
from hoptrace_dashboards.state.page_context import PageContext

_MAX_LENGTH = 1200
# The example that comes first under each ranking.
_LEADING = {"wait": "longest wait", "errors": "latest that failed"}


def examples_card(context: PageContext, route: Row, by: str, is_requested: bool) -> Node:
    examples = handoff_details.examples(context.query, context.scope, route).to_dicts()
    examples.sort(key=lambda row: _LEADING.get(by) not in row["reasons"])
    expired_ns = _expired_until(context, examples)
    return card(
        "Example payloads",
        el("p.example-route", labels.handoff(context, route, True)),
        el(
            ".items",
            (_example(context, row, row["run_start_ns"] <= expired_ns) for row in examples),
        ),
        kind="examples reveal" if is_requested else "examples",
    )


def _example(context: PageContext, row: Row, is_expired: bool) -> Node:
    text, passed_bytes = row["payload"], row["payload_bytes"]
    shown_bytes = passed_bytes if text is None else len(text.encode(errors="replace"))
    facts = [
        labels.timestamp(to_datetime(row["sent_ns"]), context.time.zone),
        size(shown_bytes) if shown_bytes else None,
        row["wait_ns"] and f"waited {duration(row['wait_ns'] / 1e9)}",
    ]
    reasons = row["reasons"]
    if "latest" in reasons and "latest that failed" in reasons:
        reasons = ["latest (it failed)", *reasons[2:]]
    names = [f"the {reason}" for reason in reasons]
    title = " and ".join(filter(None, (", ".join(names[:-1]), names[-1]))).capitalize()
    link = el("a.link", title, href=context.address.link_to_run(row["run_id"], row["span_id"]))
    note = None
    if passed_bytes and size(passed_bytes) != size(shown_bytes):
        part = "This is the sender's result. " if row["is_result"] else ""
        note = el("p.note", f"{part}The receiver was given {size(passed_bytes)} in all.")
    header = el(".item-header", link, el("span.faint", join_parts(facts)))
    if row["is_unread"] and not is_expired:
        return el(".item", header, el(".payload.faint", "Its run is too large to read here."))
    return el(".item", header, payload(text, _MAX_LENGTH, is_expired), note)


def _expired_until(context: PageContext, examples: Iterable[Row]) -> int:
    """The start of the latest example whose content has expired. The oldest expire first."""
    missing = {(row["run_start_ns"], row["run_id"]) for row in examples if row["payload"] is None}
    until_ns = -1
    for start_ns, run_id in sorted(missing):
        run = agent_details.scope_of_runs(
            pl.DataFrame({"run_id": [run_id], "run_start_ns": [start_ns]})
        )
        if not turn_content.has_expired(context.query, run):
            break
        until_ns = start_ns
    return until_ns
