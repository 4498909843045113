"""Tells a turn of `Postmortem.story`, for the page and for the HTML file."""

from collections.abc import Callable

from hoptrace_analysis.formatting.humanize import duration
from hoptrace_analysis.reports.run.turn_history import output_label
from hoptrace_dashboards.components.labels import truncate_name
from hoptrace_dashboards.components.layout import Row
from hoptrace_dashboards.markup import Content, Node, el

# Gives the URL of the step with a span id, if it has one.
StepUrl = Callable[[str | None], str | None]
_SHORT_WAIT_S = 0.001
_VERBS = {"delegate": "asked", "code": "ran"}


def tell_turn(
    turn: Row, step_url: StepUrl = lambda _: None, expand: Callable[[str], Node] | None = None
) -> Node:
    """What the turn received, what it asked, called and got back, and what it produced.

    The middle of a long turn is left out. `expand` makes a link to the rest from its text.
    """
    received = (
        _line(_source(hop), step_url(hop["span_id"]), _words(hop["payload"]))
        for hop in turn["received"]
        if hop["channel"] != "entry" or hop["payload"]
    )
    produced = (
        _line(output_label(item), step_url(item["span_id"]), _words(item["payload"]))
        for item in turn["produced"]
    )
    failure = _line("failed", None, el("span.is-bad", turn["error"])) if turn["error"] else None
    return el("ol.story", received, _step_lines(turn, step_url, expand), produced, failure)


def _source(hop: Row) -> str:
    if hop["channel"] == "entry":
        return "was given"
    waited = f", waited {duration(hop['wait_s'])}" if hop["wait_s"] >= _SHORT_WAIT_S else ""
    return f"from {truncate_name(hop['sender'])} ({hop['channel']}{waited})"


def _step_lines(turn: Row, step_url: StepUrl, expand: Callable[[str], Node] | None) -> Content:
    steps = turn["steps"]
    # A model's last words are told once, if the turn passed them on unchanged.
    produced = {item["payload"] for item in turn["produced"]}
    if steps and steps[-1]["kind"] == "model" and not steps[-1]["error"]:
        steps = steps[:-1] if steps[-1]["output"] in produced else steps
    return [
        _step_line(step, step_url(step["span_id"]))
        if step["kind"] != "gap"
        else el("li.faint", expand(step["name"]) if expand else f"… {step['name']}")
        for step in steps
    ]


def _step_line(step: Row, url: str | None) -> Node | None:
    error = step["error"] and el("span.is-bad", step["error"])
    if step["kind"] == "model":
        outcome = error or _words(step["output"])
        return _line("model failed" if error else "said", url, outcome) if outcome else None
    action = f"{_VERBS.get(step['kind'], 'called')} {truncate_name(step['name'] or '')}"
    outcome = error or _words(step["output"])
    reply = el(".reply", el("span.faint", "→ "), outcome) if outcome else None
    return _line(action, url, [_words(step["input"]), reply])


def _line(action: str, url: str | None, content: Content) -> Node:
    return el("li", el("a.link" if url else "span.faint", action, href=url), " ", content)


def _words(text: str | None) -> Node | None:
    if text is None:
        return None
    return el("span.words", text) if text else el("span.faint", "(empty)")
