"""The Messages tab: what the agents said to one another, as a chat that follows a live run."""

from hoptrace_analysis.formatting.humanize import count
from hoptrace_analysis.model import Step
from hoptrace_analysis.model.span import EXPIRED
from hoptrace_analysis.reports.run.dialogue import Message, text_of
from hoptrace_analysis.reports.run.turn_history import LAST_SAID
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.layout import placeholder
from hoptrace_dashboards.components.speech import folded_text
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.pages.postmortem.step_table import format_offset
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails
from hoptrace_dashboards.state.url import Address

_WINDOW = 50
_ASSUMED = "No return value was recorded, so this is the last answer of the sender's model."
_FOLLOWING = "The run is still going, or some of its spans are lost. New messages appear here."


def messages_tab(context: PageContext, run: RunDetails, selected: Step) -> Content:
    """It opens on the latest messages. A numbered page holds still while more arrive."""
    messages, address = run.messages, context.address
    start = max(len(messages) - _WINDOW, 0)
    if is_paged := bool(address.get("page") and start):
        start = min(address.page_number - 1, (len(messages) - 1) // _WINDOW) * _WINDOW
    items = [_item(context, run, each, selected) for each in messages[start : start + _WINDOW]]
    is_live = run.report.status == "incomplete"
    empty = "No agent has passed anything to another" + (" yet." if is_live else ".")
    chat = el(
        ".dialogue",
        el("ol", items),
        kind=None if is_paged else "follows",
        role="log",
        aria_label="Messages between agents",
        tabindex="0",
        key=start if is_paged else None,
    )
    return el(
        "div",
        chat if items else placeholder(empty),
        el("p.note.following", _FOLLOWING) if is_live and not is_paged else None,
        _pager(address, start, len(messages)) if len(messages) > _WINDOW else None,
        data_reveal="messages",
    )


def _pager(address: Address, start: int, total: int) -> Node:
    def link(text: str, page: int | None, is_possible: bool) -> Node:
        return el("a", text, href=address.link_with(page=page) if is_possible else None)

    end = min(start + _WINDOW, total)
    links = (
        link("First", 1, start > 0),
        link("Earlier", -(-start // _WINDOW), start > 0),
        link("Later", start // _WINDOW + 2, end < total),
        link("Latest", None, bool(address.get("page"))),
    )
    position = f"{count(start + 1)} to {count(end)} of {count(total)}"
    return el(".pager", el("span", position), el(".switch", links))


def _item(context: PageContext, run: RunDetails, message: Message, selected: Step) -> Node:
    step = message.step
    text, is_assumed = text_of(context.query, run.loaded, message)
    receivers: list[Content] = [labels.agent(context, name, False) for name in message.receivers]
    queue = labels.truncate_name((step and step.label) or "a queue")
    status = message.status
    header = el(
        "a.said",
        labels.agent(context, message.sender, False),
        el("span.to", "→"),
        el("span", labels.join_list(receivers) if receivers else queue),
        labels.channel(message.channel),
        status and el("span.tag", status, kind="bad" if status == "failed" else "warn"),
        el("span.tag", LAST_SAID, title=_ASSUMED) if is_assumed else None,
        el("span.faint", format_offset(run.loaded.offset_s(message.sent_ns))),
        href=step and run.step_url(context.address, step.span.span_id),
    )
    reason = "Expired" if step and EXPIRED in step.span.attributes else "No text was recorded"
    body = el("p.note", reason if text is None else "Empty")
    return el(
        "li",
        header,
        el(".bubble", folded_text(text, context.address.get("why")) if text else body),
        kind="selected" if step is selected else None,
        style=labels.agent_style(context, message.sender),
        key=step and step.span.span_id,
    )
