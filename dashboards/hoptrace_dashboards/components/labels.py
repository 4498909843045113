"""Labels for agents, handoffs, costs, scores and times, so that they look alike on every page."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import datetime, tzinfo
from typing import Any, Protocol
from unicodedata import east_asian_width

from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.findings.scores import LOW, format_score, is_lower_better
from hoptrace_analysis.formatting import humanize
from hoptrace_analysis.formatting.escape import printable
from hoptrace_analysis.model import ENTRY, NO_AGENT
from hoptrace_analysis.rootcause.verdict import VerdictKind
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.palette import Palette
from hoptrace_dashboards.state.url import Address

# Names wrap, and are truncated only if they would fill the page.
_MAX_NAME_LENGTH = 300
_MAX_LISTED = 3
# A longer name may not fit one line on a phone.
_MAX_UNBROKEN_LENGTH = 18
_PSEUDO_AGENT_TIPS = {
    NO_AGENT: "Steps that ran outside any agent",
    ENTRY: "The caller of a turn that no agent started",
}
STATUSES = {
    "ok": "ok",
    "error": "failed",
    "incomplete": "incomplete",
    "paused": "paused",
    "stopped": "stopped",
}


class LabelContext(Protocol):
    """What an agent's label needs. Without an address, as in the HTML export, it is not a link."""

    @property
    def palette(self) -> Palette: ...

    @property
    def address(self) -> Address | None: ...


def truncate_name(text: str) -> str:
    return humanize.truncate(text, _MAX_NAME_LENGTH)


def breakable_name(text: str) -> Content:
    """A name that, if it is long, wraps between its parts: `fact_checker`, `FactChecker`."""
    if len(text) <= _MAX_UNBROKEN_LENGTH:
        return text
    parts = re.split(r"(?<=[a-z0-9][_./])(?=\w)|(?<=[a-z])(?=[A-Z])", truncate_name(text))
    return [[el("wbr"), part] if index else part for index, part in enumerate(parts)]


def text_width(text: str) -> float:
    """Estimate a name's width, in lower-case letters. Only the browser knows the exact width."""
    shown = printable(truncate_name(text))
    return sum(2 if east_asian_width(c) in "WF" else 1.3 if c.isupper() else 1 for c in shown)


def line_count(text: str, line_width: float) -> int:
    """Estimate how many lines a name wraps to. `line_width` is in lower-case letters."""
    width = text_width(text)
    return 1 if width <= line_width else math.ceil(width / (line_width * 0.85))


def agent_style(context: LabelContext, agent: str) -> str:
    """The inline style that gives an element an agent's colour."""
    return f"--agent:{context.palette[agent]}"


def agent(context: LabelContext, name: str, is_link: bool = True) -> Node:
    has_page = name in context.palette or name == NO_AGENT
    address = context.address if is_link and has_page else None
    return el(
        "a.agent" if address else "span.agent",
        breakable_name(name),
        href=address.link_to("agents", agent=name) if address else None,
        style=agent_style(context, name),
        tip=_PSEUDO_AGENT_TIPS.get(name),
    )


def route(context: LabelContext, sender: str, receiver: str, is_link: bool = False) -> Node:
    ends = agent(context, sender, is_link), agent(context, receiver, is_link)
    return el("span.route", ends[0], el("span.to", " → "), ends[1])


def channel(text: str) -> Node:
    if text == "order":
        return el("span.tag", "order?", tip="Not recorded: inferred from the order of the turns")
    return el("span.tag", text)


def handoff(context: LabelContext, row: Mapping[str, Any], is_link: bool = False) -> Content:
    return [route(context, row["sender"], row["receiver"], is_link), " ", channel(row["channel"])]


def cost(usd: float | None, unpriced: int | None = 0, show_count: bool = True) -> Node:
    """A cost, with the number of unpriced calls that it excludes.

    That number is always in the tooltip. With `show_count`, it is also beside the amount.
    """
    amount = el("span.amount", humanize.money(usd, unpriced or 0))
    if not unpriced:
        return amount
    caveat = (
        f"Excludes {humanize.plural(unpriced, 'call')} whose cost is unknown, in whole or in part"
    )
    flag = el("span.unpriced", f"{unpriced:,} unpriced") if show_count else None
    return el("span.partial", amount, " " if flag else None, flag, tip=caveat)


def status(text: str) -> Node:
    tip = "It did not fail. That does not show that its answer is right." if text == "ok" else None
    return el("span.status", STATUSES.get(text, text), kind=text, tip=tip)


def finding_title(kind: str) -> str:
    """The title of a kind of finding. An unknown kind, as in a mistyped URL, is shown as it is."""
    return KINDS[kind].title if kind in KINDS else kind


def finding_advice(kinds: Iterable[str]) -> dict[str, str]:
    """The advice for each distinct kind of finding, by its title, in the order given."""
    return {KINDS[kind].title: KINDS[kind].advice for kind in kinds}


def verdict_tone(kind: VerdictKind) -> str:
    """The CSS class that colours a verdict."""
    return {VerdictKind.FAILED: "bad", VerdictKind.NO_FINDING: "plain"}.get(kind, "warn")


def finding(kind: str, is_fatal: bool | None = False) -> Node:
    return el("span.tag", finding_title(kind), kind="bad" if is_fatal else "warn")


def is_low(label: str, value: float | None) -> bool:
    return value is not None and value < LOW and not is_lower_better(label)


def score(label: str, value: float | None, tip: Content = None) -> Node:
    figure = el("b", humanize.UNKNOWN if value is None else format_score(value, ",.2f"))
    return el(
        "span.tag",
        truncate_name(label),
        " ",
        figure,
        kind="bad" if is_low(label, value) else None,
        tip=tip,
    )


def timestamp(moment: datetime, zone: tzinfo) -> Node:
    moment = moment.astimezone(zone)
    year = "" if moment.year == datetime.now(zone).year else f" {moment.year}"
    text = f"{moment.day} {moment:%b}{year} {moment:%H:%M:%S}"
    return el("time", text, datetime=moment.isoformat())


def tokens(number: int | None, without_usage: int = 0) -> Node:
    if number is not None and without_usage:
        caveat = f"excludes {humanize.plural(without_usage, 'call')} without this count"
        return el("span.partial", tokens(number).children, "+", tip=f"{number:,}; {caveat}")
    if number is None or number < 10_000:
        return el("span", humanize.count(number))
    size, unit = next(u for u in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if number >= u[0] * 0.9995)
    return el("span", f"{float(f'{number / size:.3g}'):,g}{unit}", tip=humanize.count(number))


def share_of_cost(part: float | None, total: float | None, unpriced: int) -> str:
    return f"{humanize.share(part, total) or '0%'} of the {'known' if unpriced else 'total'} cost"


def problem_count(number: int | None, kind: str = "bad") -> Node:
    """A count that should be zero, and is highlighted if it is not."""
    return el("span", humanize.count(number), kind=f"is-{kind}" if number else "faint")


def join_list(items: list[Content]) -> list[Content]:
    """Join items as in "a, b and c", shortening a long list."""
    if len(items) > _MAX_LISTED:
        items = [*items[: _MAX_LISTED - 1], f"{len(items) - _MAX_LISTED + 1:,} more"]
    pieces = [piece for item in items[:-1] for piece in (item, ", ")][:-1]
    return [*pieces, " and " if pieces else None, *items[-1:]]
