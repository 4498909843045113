"""The `/download/` routes: tables as CSV, a post-mortem as HTML, and a span as JSON."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import orjson
import polars as pl
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.escape import csv_rows
from hoptrace_analysis.reports import totals
from hoptrace_analysis.reports.periods import Period, store_stats
from hoptrace_analysis.reports.run.whole_spans import restore_prompts
from hoptrace_analysis.reports.time_zones import starts_day, to_datetime
from hoptrace_collector.client.query import open_query
from hoptrace_dashboards.export.postmortem_html import render
from hoptrace_dashboards.pages import compare, cost, runs
from hoptrace_dashboards.router import Site
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.time_range import with_form_applied
from hoptrace_dashboards.state.url import Address

File = tuple[str, bytes | pl.DataFrame]  # A suffix for the file's name, and the file's content.


def _csv(frame: pl.DataFrame, is_for_spreadsheet: bool) -> bytes:
    """Without a byte order mark, a spreadsheet guesses an older encoding.

    Its text is all quoted too, because some split at semicolons. Programs expect neither.
    """
    text = io.StringIO()
    writer = csv.writer(
        text,
        lineterminator="\n",
        quoting=csv.QUOTE_NONNUMERIC if is_for_spreadsheet else csv.QUOTE_MINIMAL,
    )
    writer.writerows(csv_rows(frame))
    return text.getvalue().encode("utf-8-sig" if is_for_spreadsheet else "utf-8")


def _of_period(report: Callable[[PageContext], pl.DataFrame]) -> Callable[[PageContext], File]:
    return lambda context: (f"-{_period_name(context, context.time.period)}", report(context))


def _period_name(context: PageContext, period: Period) -> str:
    """The first and last day, each with its time if the period has only a part of it."""
    store = context.store

    def end(bound_ns: int | None, inside_ns: int) -> str:
        if bound_ns is None or starts_day(bound_ns, period.zone):
            return f"{to_datetime(inside_ns, period.zone):%Y-%m-%d}"
        return f"{to_datetime(bound_ns, period.zone):%Y-%m-%dT%H%M}"

    since, until = period.since_ns, period.until_ns
    latest = store.last_ns if since is None else max(period.now_ns, since)
    first = end(since, store.first_ns if since is None else since)
    return f"{first}-to-{end(until, latest if until is None else until - 1)}"


def _comparison(context: PageContext) -> File:
    comparison = compare.load_comparison(context)
    now_ns, zone = context.time.period.now_ns, context.time.zone
    periods = (Period(*ends, now_ns, zone=zone) for ends in comparison.cohorts.bounds)
    names = [_period_name(context, period) for period in periods] or (
        re.sub(r"[^A-Za-z0-9.]+", "-", name.replace(":", "")).strip("-")[:60]
        for name in (comparison.before, comparison.after)
    )
    return "-{}-vs-{}".format(*names), comparison.changes


def _postmortem(context: PageContext) -> File:
    run = context.load_run()
    return f"-{run.report.run_id[:8]}", render(context.query, run, context.palette).encode()


def _span(context: PageContext) -> File:
    step = context.load_run().loaded.step(context.address.get("span") or "")
    restore_prompts(context.query, [step])
    return f"-{step.span.span_id}", orjson.dumps(asdict(step.span), option=orjson.OPT_INDENT_2)


_FILES: dict[str, Callable[[PageContext], File]] = {
    "cost.csv": _of_period(lambda context: cost.load(context)[0].rows),
    "agents.csv": _of_period(lambda context: totals.agents(context.query, context.scope)),
    "handoffs.csv": _of_period(lambda context: totals.handoffs(context.query, context.scope)),
    "runs.csv": _of_period(lambda c: totals.runs(c.query, runs.filtered_scope(c))),
    "compare.csv": _comparison,
    "postmortem.html": _postmortem,
    "span.json": _span,
}


def routes(site: Site) -> list[Route]:
    return [Route(f"/download/{name}", partial(_serve, site, name)) for name in _FILES]


def _serve(site: Site, name: str, request: Request) -> Response:
    address = with_form_applied(Address.from_pairs(name, request.query_params.multi_items()))
    try:
        with open_query(site.target) as query:
            context = site.build_context(query, address, store_stats(query))
            # A file has no place for a warning, and an empty one would read as no cost.
            if context.filter.warnings and name.endswith(".csv"):
                raise HoptraceError(context.filter.warnings[0])
            name_suffix, content = _FILES[name](context)
    except HoptraceError as error:
        return PlainTextResponse(f"{error}\n", 400)
    if isinstance(content, pl.DataFrame):
        content = _csv(content, address.get("for") == "spreadsheet")
    stem, _, extension = name.partition(".")
    headers = {
        "Content-Disposition": f'attachment; filename="{stem}{name_suffix}.{extension}"',
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    return Response(content, headers=headers, media_type="application/octet-stream")
