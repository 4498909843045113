"""An alert in words, and as the JSON that Slack's incoming webhooks take."""

import html
import re
import secrets
from dataclasses import dataclass
from urllib.parse import urlencode

from hoptrace_analysis.formatting.escape import printable
from hoptrace_analysis.formatting.humanize import duration, truncate
from hoptrace_analysis.reports.budgets.budget_file import DAILY, HOURLY, NEW_PROBLEMS
from hoptrace_analysis.reports.budgets.result import Result, format_amount
from hoptrace_analysis.reports.filters import Filter
from hoptrace_analysis.reports.periods import DAY, HOUR, MINUTE, SECOND_NS, to_datetime
from hoptrace_collector.server.alerts.state import Message

_MAX_BLOCK_CHARS = 3000  # Slack's limit.
_MAX_NAME_CHARS = 150
_MAX_QUERY_CHARS = 1500
# Slack needs <!channel> for a mention, but others that take its format act on these words.
_MENTION = re.compile(r"@(?=(channel|here|everyone|all|group)\b)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Alert:
    status: str  # "breached" or "recovered".
    result: Result
    filter: Filter
    now_ns: int
    window_ns: int
    began_ns: int

    def lines(self) -> list[str]:
        result = self.result
        owner = f"{truncate(result.agent, _MAX_NAME_CHARS)}'s " if result.agent else ""
        where = f" where {truncate(result.where, _MAX_NAME_CHARS)}" if result.where else ""
        actual = format_amount(result.budget, result.actual, result.unpriced_calls)
        detail = f" ({truncate(result.detail, 2 * _MAX_NAME_CHARS)})" if result.detail else ""
        limit = format_amount(result.budget, result.limit)
        lines = [
            f"Budget {self.status}: {owner}{result.budget}{where}",
            f"{actual} {self._period()}{detail}, with a limit of {limit}",
        ]
        if self.status == "recovered":
            lasted = duration((self.now_ns - self.began_ns) / SECOND_NS)
            lines.append(f"It was breached for {lasted}")
            if result.budget == NEW_PROBLEMS:
                lines.append("The problems are no longer new, but may still occur")
        else:
            lines += [f"Cause: {result.cause}"] if result.cause else []
            lines += [f"Run: {result.run_id}"] if result.run_id else []
        return [printable(line) for line in lines]

    def to_message(self, base_url: str) -> Message:
        result = self.result
        label, path = self._link()
        url = base_url + path
        link = f"<{html.escape(url, quote=False)}|{label}>"
        at = to_datetime(self.now_ns)
        text = _escape("\n".join([*self.lines(), f"Checked at {at:%Y-%m-%d %H:%M} UTC"]))
        fields = {
            "id": secrets.token_hex(8),
            "status": self.status,
            "at": at.isoformat(timespec="seconds"),
            **{name: getattr(result, name) for name in ("budget", "limit", "actual", "usual")},
            **{name: getattr(result, name) for name in ("agent", "where", "cause", "run_id")},
            "url": url,
        }
        return {
            "text": f"{text}\n{link}",  # For notifications, and receivers that ignore blocks.
            "mrkdwn": False,
            "unfurl_links": False,
            "unfurl_media": False,
            "blocks": [
                {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}},
                {"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}},
            ],
            "metadata": {
                "event_type": f"hoptrace_budget_{self.status}",
                "event_payload": {
                    name: truncate(value, _MAX_BLOCK_CHARS) if isinstance(value, str) else value
                    for name, value in fields.items()
                    if value is not None
                },
            },
        }

    def _period(self) -> str:
        if self.result.budget == DAILY:
            return f"on {to_datetime(self.now_ns):%Y-%m-%d} (UTC)"
        window_ns = HOUR if self.result.budget == HOURLY else self.window_ns
        units = ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"), (SECOND_NS, "second"))
        size, unit = next((each for each in units if window_ns % each[0] == 0), units[-1])
        number = window_ns // size
        return f"in the last {unit}" if number == 1 else f"in the last {number:,} {unit}s"

    def _link(self) -> tuple[str, str]:
        result = self.result
        is_breach = self.status == "breached"
        if is_breach and result.run_id and not result.interval_ns:
            return "Open the run", f"/postmortem?{urlencode({'run': result.run_id})}"
        since_ns = result.interval_ns[0] if result.interval_ns else self.now_ns - self.window_ns
        since_ns = max(min(since_ns, self.began_ns), 0)
        since = [("since", f"{to_datetime(since_ns):%Y-%m-%dT%H:%M}")]
        terms, options = dict(self.filter.terms), []
        page = "problems" if result.budget == NEW_PROBLEMS else "agents"
        if result.budget.endswith("_usd"):
            page, options = "cost", [("by", "agent"), ("then", "model")]
        if result.agent and page == "agents":
            options = [("agent", result.agent)]
        elif result.agent:
            terms["agent"] = (result.agent,)
        where = [("where", f"{key}={each}") for key, values in terms.items() for each in values]
        query = urlencode(since + where + options, safe=":")
        if len(query) > _MAX_QUERY_CHARS:
            query = urlencode(since, safe=":")
        return f"Open the {page.title()} page", f"/{page}?{query}"


def _escape(text: str) -> str:
    """Escape the three characters that Slack reads, and cut to its limit, but not in an entity."""
    escaped = html.escape(_MENTION.sub("@\u200b", text), quote=False)
    if len(escaped) <= _MAX_BLOCK_CHARS:
        return escaped
    return re.sub("&[a-z]*$", "", escaped[: _MAX_BLOCK_CHARS - 1]) + "…"
