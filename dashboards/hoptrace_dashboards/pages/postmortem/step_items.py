"""The lists of what a step saw and of what it produced."""

import polars as pl

from hoptrace_analysis.content import chat
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.expired_format import is_expired
from hoptrace_dashboards.components import labels, payloads
from hoptrace_dashboards.components.folds import Folds, fold_key
from hoptrace_dashboards.components.layout import Row
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.pages.postmortem.prompt import prompt_messages
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails

_MAX_ITEMS = 25
_MAX_EARLIER_ANSWERS = 2


def items(
    context: PageContext, run: RunDetails, step: Step, frame: pl.DataFrame, are_inputs: bool
) -> Node:
    """List a step's inputs or outputs. All but the latest, which it acted on, are folded."""

    def item(row: Row) -> Node:
        source = run.steps.get(row["span_id"] or "")
        url = None if source is step else run.step_url(context.address, row["span_id"])
        name = row["name"] and el("span.faint", labels.truncate_name(row["name"]))
        kind = el("a.link" if url else "b", row["kind"].capitalize(), href=url)
        origin = (
            el("span", "from ", labels.agent(context, row["agent"], False)) if are_inputs else None
        )
        shows_origin = row["agent"] != step.turn.agent or row["kind"] in ("message", "state")
        return el(
            ".item",
            el(".item-header", el("span", kind, " ", name), origin if shows_origin else None),
            _body(context, run, row, source or step),
        )

    rows, folds = frame.to_dicts(), Folds(context.address)
    hidden = _earlier(rows, is_turn=step.starts_turn)
    key = fold_key("items", str(are_inputs))
    is_open = folds.is_open(key)
    listed: list[Content] = [item(row) for n, row in enumerate(rows) if is_open or n not in hidden]
    if hidden:
        listed.insert(min(hidden), folds.toggle(key, plural(len(hidden), "earlier item")))
    return el(".items", listed)


def _earlier(rows: list[dict[str, object]], is_turn: bool) -> set[int]:
    """The rows to fold. A step in a loop has every answer before it as an input."""
    answers = [] if is_turn else [n for n, row in enumerate(rows) if row["kind"] == "answer"]
    hidden = set(answers[:-_MAX_EARLIER_ANSWERS])
    return hidden.union([n for n in range(len(rows)) if n not in hidden][:-_MAX_ITEMS])


def _body(context: PageContext, run: RunDetails, row: Row, source: Step) -> Node:
    """Show an item's content. A prompt is folded, since it repeats the turn's previous one."""
    folds = Folds(context.address)
    if source.role is Role.MODEL and source.span.span_id == row["span_id"]:
        if row["kind"] == "prompt" and (conversation := chat.prompt(source)):
            key = fold_key("prompt", source.span.span_id)
            return el(
                ".chat",
                folds.toggle(key, plural(chat.count_sent(conversation), "message")),
                prompt_messages(context, run, source) if folds.is_open(key) else None,
            )
        if row["kind"] == "answer" and not source.error and (conversation := chat.answer(source)):
            return payloads.chat(conversation, folds)
    return payloads.payload(row["text"], is_expired=is_expired(source.span), folds=folds)
