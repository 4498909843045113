"""Names and figures, as they look on every page."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from unicodedata import east_asian_width

from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.findings.scores import LOW, is_lower_better
from hoptrace_analysis.formatting import humanize
from hoptrace_analysis.formatting.escape import printable
from hoptrace_analysis.model import ENTRY, NO_AGENT
from hoptrace_analysis.rootcause.verdict import VerdictKind
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.page_context import PageContext

# Names wrap and are not cut off, short of one that would fill the page.
_LONGEST_NAME = 300
_MOST_LISTED = 3
_EXPLAINED = {
    NO_AGENT: "What ran outside any agent",
    ENTRY: "Whatever started a turn that no agent started",
}
STATUSES = {"ok": "ok", "error": "failed", "incomplete": "incomplete", "paused": "paused"}


def name(text: str) -> str:
    return humanize.truncate(text, _LONGEST_NAME)


def width(text: str) -> float:
    """Of a name, roughly, in lower-case letters. Only the browser knows for sure."""
    shown = printable(name(text))
    return sum(2 if east_asian_width(c) in "WF" else 1.3 if c.isupper() else 1 for c in shown)


def lines(text: str, room: float) -> int:
    return 1 if width(text) <= room else math.ceil(width(text) / (room * 0.85))


def tinted(visit: PageContext, agent: str) -> str:
    return f"--agent:{visit.palette[agent]}"


def agent(visit: PageContext, who: str, is_link: bool = True) -> Node:
    is_link = is_link and (who in visit.palette or who == NO_AGENT)
    return el(
        "a.agent" if is_link else "span.agent",
        name(who),
        href=visit.address.to("agents", agent=who) if is_link else None,
        style=tinted(visit, who),
        tip=_EXPLAINED.get(who),
    )


def route(visit: PageContext, sender: str, receiver: str, is_link: bool = False) -> Node:
    ends = agent(visit, sender, is_link), agent(visit, receiver, is_link)
    return el("span.route", ends[0], el("span.to", " → "), ends[1])


def channel(text: str) -> Node:
    if text == "order":
        return el("span.tag", "order?", tip="Inferred from who ran after whom, and not recorded")
    return el("span.tag", text)


def handoff(visit: PageContext, row: Mapping[str, Any], is_link: bool = False) -> Content:
    return [route(visit, row["sender"], row["receiver"], is_link), " ", channel(row["channel"])]


def cost(usd: float | None, unpriced: int | None = 0, is_spelt: bool = True) -> Node:
    """With how many calls it lacks: beside it, or where there is no room, on hovering."""
    amount = el("span.amount", humanize.money(usd, unpriced or 0))
    if not unpriced:
        return amount
    lack = f"{humanize.plural(unpriced, 'call')} with no usage or no known price, not in this sum"
    flag = el("span.unpriced", f"{unpriced:,} unpriced") if is_spelt else None
    return el("span.partial", amount, " " if flag else None, flag, tip=lack)


def status(text: str) -> Node:
    return el("span.status", STATUSES.get(text, text), kind=text)


def finding_name(kind: str) -> str:
    """The title of a kind of finding. An unknown kind, as in a mistyped URL, is shown as it is."""
    return KINDS[kind].title if kind in KINDS else kind


def verdict_tone(kind: VerdictKind) -> str:
    """The CSS class that colours a verdict."""
    return {VerdictKind.FAILED: "bad", VerdictKind.HEALTHY: "good"}.get(kind, "warn")


def finding(kind: str, is_fatal: bool | None = False) -> Node:
    return el("span.tag", finding_name(kind), kind="bad" if is_fatal else "warn")


def is_low(label: str, value: float | None) -> bool:
    return value is not None and value < LOW and not is_lower_better(label)


def score(label: str, value: float | None, tip: Content = None) -> Node:
    figure = el("b", humanize.UNKNOWN if value is None else f"{value:,.2f}")
    return el(
        "span.tag", name(label), " ", figure, kind="bad" if is_low(label, value) else None, tip=tip
    )


def when(moment: datetime) -> Node:
    year = "" if moment.year == datetime.now(UTC).year else f" {moment.year}"
    text = f"{moment.day} {moment:%b}{year} {moment:%H:%M:%S}"
    return el("time", text, datetime=moment.isoformat())


def tokens(number: int | None, without_usage: int = 0) -> Node:
    if number is not None and without_usage:
        lack = f"{humanize.plural(without_usage, 'call')} with no usage, not in this sum"
        return el("span.partial", tokens(number).children, "+", tip=f"{number:,}; {lack}")
    if number is None or number < 10_000:
        return el("span", humanize.count(number))
    size, unit = next(u for u in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if number >= u[0] * 0.9995)
    return el("span", f"{float(f'{number / size:.3g}'):,g}{unit}", tip=humanize.count(number))


def of_the_bill(part: float | None, bill: float | None, unpriced: int) -> str:
    return f"{humanize.share(part, bill) or '0%'} of the {'known ' if unpriced else ''}bill"


def alarm(number: int | None, kind: str = "bad") -> Node:
    """A count that should be zero."""
    return el("span", humanize.count(number), kind=f"is-{kind}" if number else "faint")


def listed(items: list[Content]) -> list[Content]:
    """As in "a, b and c"."""
    if len(items) > _MOST_LISTED:
        items = [*items[: _MOST_LISTED - 1], f"{len(items) - _MOST_LISTED + 1:,} more"]
    pieces = [piece for item in items[:-1] for piece in (item, ", ")][:-1]
    return [*pieces, " and " if pieces else None, *items[-1:]]
