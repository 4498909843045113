"""The routes that the Post-mortem page posts to, to save or remove a score. They are not public."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from hoptrace_analysis.findings.scores import format_score
from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_analysis.model.attributes import number, parse_object
from hoptrace_analysis.reports.scope import scope
from hoptrace_collector import HoptraceError, connect
from hoptrace_collector.client.query import open_query
from hoptrace_collector.client.scoring import build_removal_span
from hoptrace_collector.client.sessions import open_session
from hoptrace_dashboards.pages.postmortem.scoring import REMOVE_PATH, SAVE_PATH

# It takes the store and a form's fields, and returns the confirmation.
_Change = Callable[[str | Path, Mapping[str, str]], str]
_FIELDS = ("run", "name", "subject", "value", "comment", "score")


def routes(target: str | Path) -> list[Route]:
    return [
        Route(path, partial(_serve, target, change), methods=["POST"])
        for path, change in ((SAVE_PATH, _save), (REMOVE_PATH, _remove))
    ]


async def _serve(target: str | Path, change: _Change, request: Request) -> Response:
    posted = parse_object((await request.body()).decode(errors="replace"))
    form = {name: str(posted.get(name, "")) for name in _FIELDS}
    try:
        return PlainTextResponse(await run_in_threadpool(change, target, form))
    except HoptraceError as error:
        return PlainTextResponse(str(error), 400)


def _save(target: str | Path, form: Mapping[str, str]) -> str:
    if (value := number(form["value"])) is None:
        raise HoptraceError("a score must be a number, such as 0.8")
    kind, _, subject = form["subject"].partition(":")
    score = connect(target).score(
        form["name"].strip(),
        value,
        run_id=form["run"],
        agent=subject if kind == "agent" else None,
        span_id=subject if kind == "span_id" else None,
        comment=form["comment"].strip() or None,
    )
    return f"Saved: {truncate(score['name'], 60)} = {format_score(value)}"


def _remove(target: str | Path, form: Mapping[str, str]) -> str:
    with open_query(target) as query:
        run_id = scope(query, form["run"]).parameters["run"]
        removal = build_removal_span(query, run_id, form["name"], form["score"])
    with open_session(target) as store:
        store.add([removal])
    return f"Removed: {truncate(form['name'], 60)}"
