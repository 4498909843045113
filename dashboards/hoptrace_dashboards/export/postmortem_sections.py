"""The HTML post-mortem's calls and scores, as element trees."""

from hoptrace_analysis.dialects.shim import score_comment
from hoptrace_analysis.formatting.humanize import count, duration, money, one_line, plural, truncate
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.call_log import CallLog, LoggedStep, Passage
from hoptrace_analysis.reports.summary.scores import scores_of_responses
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.state.run_cache import RunDetails

_MAX_SCORES = 300
_MAX_COMMENT_CHARS = 2_000
_MAX_OPEN_FAILURES = 5


def calls_section(run: RunDetails, log: CallLog) -> Node | None:
    if not log.steps:
        return None
    # A step that only passed on another's failure stays folded.
    origins = [logged.step for logged in log.steps if logged.step in run.loaded.run.errors]
    opened = set(origins[-_MAX_OPEN_FAILURES:])
    items = (_call(run, logged, logged.step in opened) for logged in log.steps)
    return el("div", el("h2", "Calls and errors"), _omissions(log), items)


def _omissions(log: CallLog) -> Node | None:
    shortened = sum(bool(passage.left_out) for each in log.steps for passage in each.passages)
    omitted = (
        (log.steps_left_out, "step", "{} from the middle of the run"),
        (log.prompts_left_out, "call", "the prompts of {}"),
        (shortened, "long text", "the middle of {}"),
    )
    parts: list[Content] = [text.format(plural(n, noun)) for n, noun, text in omitted if n]
    if not parts:
        return None
    return el(
        "p.dim.omissions",
        "To stay small, this file leaves out ",
        labels.join_list(parts),
        ". The Post-mortem page has them, and so does ",
        el("code", "hoptrace show SPAN --full"),
        ".",
    )


def _call(run: RunDetails, logged: LoggedStep, is_open: bool) -> Node:
    step, call, passages = logged
    facts = [
        f"at {duration(run.loaded.offset_s(step.start))}",
        duration((step.end - step.start) / 1e9),
    ]
    if call and call.request:
        usage = call.request.usage
        facts.append(f"{count(usage.input)} tokens in, {count(usage.output)} out")
    if call and (call.request or call.cost_usd is not None):
        facts.append(money(call.cost_usd, call.is_unpriced))
    summary = el(
        "summary",
        el("b", labels.truncate_name(step.turn.agent)),
        f" {labels.truncate_name(step.span.name)} ",
        el("span.dim", join_parts([*facts, el("code", step.span.span_id)])),
        step.error and el("span.error", one_line(step.error, 500)),
    )
    return el("details.call", summary, map(_passage, passages), open=is_open)


def _passage(passage: Passage) -> Content:
    cut = f" ({plural(passage.left_out, 'character')} left out)" if passage.left_out else None
    title = el("p.dim", labels.truncate_name(passage.title), cut)
    return [title, el("pre", passage.text) if passage.text else None]


def scores_section(query: Query, run: RunDetails) -> Node | None:
    """Each current score, followed by those that it replaced."""
    rows = []
    for score in run.scores:
        step = score.scored_step
        names = [score.agent, step and step.span.name]
        subject = ", ".join(name for name in names if isinstance(name, str)) or "the whole run"
        for each in (score.step, *score.earlier):
            applies_to = subject if each is score.step else "replaced"
            rows.append(_score(each.label or "", each.value, applies_to, score_comment(each)))
    for row in scores_of_responses(query, run.loaded.scope).iter_rows(named=True):
        subject = f"the response {row['response_id']}"
        rows.append(_score(row["name"], row["value"], subject, row["comment"]))
    if not rows:
        return None
    header = el("tr", (el("th", title) for title in ("score", "applies to", "comment")))
    more = len(rows) - _MAX_SCORES
    return el(
        "div",
        el("h2", "Scores"),
        el(".scroll-x", el("table.scores", header, rows[:_MAX_SCORES])),
        el("p.dim", f"… and {count(more)} more.") if more > 0 else None,
    )


def _score(name: str, value: float | None, subject: str, comment: str | None) -> Node:
    return el(
        "tr",
        el("td", labels.score(name, value)),
        el("td", labels.truncate_name(subject)),
        el("td.wide", truncate(comment or "", _MAX_COMMENT_CHARS)),
    )
