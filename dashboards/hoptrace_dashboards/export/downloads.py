"""The `/download/` routes: tables as CSV, a post-mortem as HTML, and a span as JSON."""

import csv
import io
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
from hoptrace_analysis.reports.compare.comparison import as_table
from hoptrace_analysis.reports.periods import store_stats
from hoptrace_analysis.reports.run.whole_spans import restore_prompts
from hoptrace_collector.client.query import open_query
from hoptrace_dashboards.export.postmortem_html import render
from hoptrace_dashboards.pages import compare, runs
from hoptrace_dashboards.router import Site
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.url import Address

File = tuple[str, bytes]  # A suffix for the file's name, and the file's content.


def _csv(frame: pl.DataFrame) -> File:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(csv_rows(frame))
    return "", text.getvalue().encode()


def _postmortem(context: PageContext) -> File:
    run = context.load_run()
    return f"-{run.report.run_id[:8]}", render(run, context.palette).encode()


def _span(context: PageContext) -> File:
    step = context.load_run().loaded.step(context.address.get("span") or "")
    restore_prompts(context.query, [step])
    return f"-{step.span.span_id}", orjson.dumps(asdict(step.span), option=orjson.OPT_INDENT_2)


_FILES: dict[str, Callable[[PageContext], File]] = {
    "agents.csv": lambda context: _csv(totals.agents(context.query, context.scope)),
    "handoffs.csv": lambda context: _csv(totals.handoffs(context.query, context.scope)),
    "runs.csv": lambda context: _csv(totals.runs(context.query, runs.filtered_scope(context))),
    "compare.csv": lambda context: _csv(as_table(compare.load_comparison(context))),
    "postmortem.html": _postmortem,
    "span.json": _span,
}


def routes(site: Site) -> list[Route]:
    return [Route(f"/download/{name}", partial(_serve, site, name)) for name in _FILES]


def _serve(site: Site, name: str, request: Request) -> Response:
    address = Address.from_pairs(name, request.query_params.multi_items())
    try:
        with open_query(site.target) as query:
            context = site.build_context(query, address, store_stats(query))
            # A file has no place for a warning, and an empty one would read as no cost.
            if context.filter.warnings and name.endswith(".csv"):
                raise HoptraceError(context.filter.warnings[0])
            name_suffix, content = _FILES[name](context)
    except HoptraceError as error:
        return PlainTextResponse(f"{error}\n", 400)
    stem, _, extension = name.partition(".")
    headers = {
        "Content-Disposition": f'attachment; filename="{stem}{name_suffix}.{extension}"',
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    return Response(content, headers=headers, media_type="application/octet-stream")
