"""The Sessions page: a session's or a user's runs as a chat, or else the latest sessions."""

from typing import Any

from hoptrace_analysis.formatting.humanize import count, duration, one_line, plural
from hoptrace_analysis.reports.filters import Terms
from hoptrace_analysis.reports.run.exchange import Exchange
from hoptrace_analysis.reports.spellings import with_stored_spellings
from hoptrace_analysis.reports.summary import conversation
from hoptrace_analysis.reports.summary.conversation import Thread
from hoptrace_dashboards.components import controls, labels
from hoptrace_dashboards.components.layout import Column, Row, card, headline, placeholder, table
from hoptrace_dashboards.components.speech import question_and_answer
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.state.page_context import PageContext, View

_PAGE_SIZE = 20
_MAX_THREADS = 50
_MAX_FINDINGS = 3
_MAX_SCORES = 6
_NO_THREADS = 'No run has a session or a user. Set them with hoptrace.run(session="…", user="…").'


def view(context: PageContext) -> View:
    address = context.address
    thread = Thread(address.get("session"), address.get("user"))
    if not thread.labels:
        return _index(context)
    typed: Terms = {name: (value,) for name, value in thread.labels.items()}
    stored, _ = with_stored_spellings(context.query, typed)
    thread = Thread(**{name: value for name, (value,) in stored.items()})
    name = " and ".join(f"{k} {labels.truncate_name(v)}" for k, v in thread.labels.items())
    title = name[0].upper() + name[1:]
    totals = conversation.totals_of(context.query, thread)
    if not totals["runs"]:
        return _index(context, f"No run has {name}.")
    page, selected = address.page_number, None
    if run := address.get("run"):
        selected, position = conversation.position_of(context.query, thread, run)
        page = page if address.get("page") else position // _PAGE_SIZE + 1
    page = min(page, controls.last_page(_PAGE_SIZE, totals["runs"]))
    rows = conversation.conversation(
        context.query, thread.scope, (page - 1) * _PAGE_SIZE, _PAGE_SIZE
    )
    has_pages = totals["runs"] > _PAGE_SIZE
    pager = controls.pager(address, page, _PAGE_SIZE, totals["runs"]) if has_pages else None
    items = (_item(context, thread, row, selected) for row in rows.iter_rows(named=True))
    # The browser scrolls to what is marked: the selected run, or else the start of a new page.
    start = None if selected in rows["run_id"].to_list() else f"page {page}"
    chat = el("section.card", el("div", pager, data_reveal=start), el("ol.exchanges", items), pager)
    return View(title, [_headline(context, thread, title, totals), chat])


def _headline(context: PageContext, thread: Thread, title: str, totals: dict[str, Any]) -> Node:
    zone = context.time.zone
    first, last = (labels.timestamp(totals[end], zone) for end in ("first_at", "last_at"))
    period: Content = [first, " to ", last] if totals["runs"] > 1 else first
    where = [f"{name}={value}" for name, value in thread.labels.items()]
    runs_url = context.address.link_to("runs", since="all", until=None, where=where)
    return headline(
        f"{title} has {plural(totals['runs'], 'run')}, which cost ",
        labels.cost(totals["cost_usd"], totals["unpriced_calls"]),
        f". {count(totals['failed'])} failed." if totals["failed"] else ".",
        note=["All time, oldest first: ", period, f" {zone}"],
        beside=el("a.button", "List the runs", href=runs_url),
    )


def _item(context: PageContext, thread: Thread, row: Row, selected: str | None) -> Node:
    address, run_id = context.address, row["run_id"]
    others = (
        el(
            "a.tag",
            labels.truncate_name(f"{name} {row[name]}"),
            href=address.link_to("conversation", run=run_id, **{name: row[name]}),
        )
        for name in ("session", "user")
        if row[name] and name not in thread.labels
    )
    facts: list[Content] = [
        labels.status(row["status"]),
        labels.cost(row["cost_usd"], row["unpriced_calls"]),
        duration(row["duration_s"]),
        el("a.link", "Post-mortem", href=address.link_to_run(run_id)),
    ]
    started = labels.timestamp(row["started_at"], context.time.zone)
    return el(
        "li.exchange",
        el(".when", el("span", join_parts([started, labels.truncate_name(row["name"])])), others),
        question_and_answer(Exchange(*(row[name] for name in Exchange._fields))),
        el(".outcome", el("span", join_parts(facts)), _scores(row)),
        _findings(context, row),
        kind="selected" if run_id == selected else None,
        data_reveal=run_id if run_id == selected else None,
        key=run_id,
    )


def _scores(row: Row) -> Content:
    def tip(score: Row) -> str | None:
        parts = [score["agent"], score["comment"]]
        return one_line(": ".join(filter(None, parts)), 300) or None

    scores = sorted(row["scores"], key=lambda s: not labels.is_low(s["name"], s["value"]))
    rest = len(scores) - _MAX_SCORES
    return [
        [labels.score(s["name"], s["value"], tip(s)) for s in scores[:_MAX_SCORES]],
        el("span", f"and {plural(rest, 'more score')}") if rest > 0 else None,
    ]


def _findings(context: PageContext, row: Row) -> Content:
    address, run_id = context.address, row["run_id"]
    lines = [
        el(
            "a.found",
            labels.finding(finding["kind"], finding["fails_run"]),
            " ",
            one_line(finding["summary"], 200),
            href=address.link_to_run(run_id, finding["span_id"]),
        )
        for finding in row["findings"][:_MAX_FINDINGS]
    ]
    if (rest := len(row["findings"]) - _MAX_FINDINGS) > 0:
        more = f"and {plural(rest, 'more finding')}"
        lines.append(el("a.found", more, href=address.link_to_run(run_id)))
    return lines


def _index(context: PageContext, problem: str | None = None) -> View:
    address = context.address

    def thread_url(row: Row) -> str:
        name = "session" if row["session"] else "user"
        return address.link_to("conversation", **{name: row[name]})

    def user(row: Row) -> Content:
        url = address.link_to("conversation", user=row["user"])
        return row["user"] and el("a.quiet", labels.truncate_name(row["user"]), href=url)

    columns = [
        Column("Session", lambda r: labels.breakable_name(r["session"] or "(any)"), "name"),
        Column("User", user, "name"),
        Column("Latest run", lambda r: labels.timestamp(r["last_at"], context.time.zone), "tight"),
        Column("Runs", lambda r: count(r["runs"])),
        Column("Failed", lambda r: labels.problem_count(r["failed"])),
        Column("Cost", lambda r: labels.cost(r["cost_usd"], r["unpriced_calls"])),
    ]
    threads = conversation.recent_threads(context.query, _MAX_THREADS).to_dicts()
    names = ("session", "user")
    fields = (
        controls.field(name.title(), el("input", name=name, value=address.get(name)))
        for name in names
    )
    form = controls.form(address, [*names, "run"], el(".filters", fields, el("button", "Read")))
    listing = table(columns, threads, thread_url) if threads else placeholder(_NO_THREADS)
    heading = headline(problem or "Read a session's or a user's runs as a conversation.")
    return View("Sessions", [heading, card("Latest sessions", form, listing)])
