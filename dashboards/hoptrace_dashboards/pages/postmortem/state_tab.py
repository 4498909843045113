"""The State tab: each write to shared state, what it changed, and who read it."""

from hoptrace_analysis.model import Step
from hoptrace_analysis.model.attributes import parse_json
from hoptrace_analysis.reports.run.state_history import build_state_history
from hoptrace_dashboards.components import labels, sorting
from hoptrace_dashboards.components.folds import Folds
from hoptrace_dashboards.components.layout import Column, Row, placeholder
from hoptrace_dashboards.components.payloads import one_line
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.pages.postmortem.step_table import format_offset, step_table
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails

_MAX_CHANGED_LINES = 4
_MAX_READERS = 6


def state_tab(context: PageContext, run: RunDetails, selected: Step) -> Content:
    writes = build_state_history(context.query, run.loaded)
    if writes.is_empty():
        return placeholder("No shared state was traced. Wrap it in hoptrace.State or Blackboard.")

    folds = Folds(context.address)

    def version(row: Row) -> Content:
        if row["rejected"]:
            return el("span.tag.bad", "rejected")
        lost = el("span.tag.bad", "overwrote unread") if row["overwrote_unread"] else None
        return [f"v{row['version']} ", lost]

    def readers(row: Row) -> Content:
        unread = None if row["rejected"] or row["operation"] == "update" else "nobody"
        names = folds.first(
            row["readers"],
            _MAX_READERS,
            "more reader",
            lambda name: labels.agent(context, name, False),
        )
        return el(".chips", names if row["readers"] else el("span.faint", unread))

    columns = [
        Column(
            "Key", lambda r: el("code", labels.truncate_name(f"{r['state']}[{r['key']}]")), "name"
        ),
        Column("Version", version, "text"),
        Column("At", lambda r: format_offset(r["at_s"])),
        Column("Written by", lambda r: labels.agent(context, r["writer"], False), "name"),
        Column("Change", lambda r: _change(r, folds), "prose"),
        Column("Read by", readers, "name"),
    ]
    rows, pager = sorting.paginate(context.address, writes)
    return [step_table(context, run, selected, columns, rows, "span_id"), pager]


def _change(write: Row, folds: Folds) -> Node:
    lines = (write["diff"] or "").splitlines()

    def changed_lines(tag: str, sign: str) -> Content:
        changed = [line[1:] for line in lines if line.startswith(sign)]
        return folds.first(
            changed, _MAX_CHANGED_LINES, "more line", lambda line: el(tag, _diff_line(line))
        )

    if not write["applied"]:
        note = el("span.faint", "The update as returned. The spans do not show the state after it.")
        return el(".diff", changed_lines("div", " "), note)
    if write["diff"] == "":
        return el("span.faint", "No change")
    return el(".diff", changed_lines("del", "-"), changed_lines("ins", "+"))


def _diff_line(line: str) -> str:
    """Summarise a line of a diff. In the diff of an object, a line is a name and a JSON value."""
    name, colon, value = line.partition(": ")
    is_field = colon and parse_json(line) is None and parse_json(value) is not None
    if is_field:
        return f"{one_line(name)}: {one_line(value)}"
    words, brace, rest = line.partition(' {"')  # A message may end with a call's arguments.
    return one_line(
        f"{words} {one_line(brace.lstrip() + rest)}" if parse_json(brace.lstrip() + rest) else line
    )
