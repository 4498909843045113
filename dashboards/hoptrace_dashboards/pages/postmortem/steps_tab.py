"""The Steps tab: the run's spans as a tree."""

from hoptrace_analysis.formatting.humanize import count, duration, plural
from hoptrace_analysis.model import Role, Step
from hoptrace_dashboards.components import controls, labels, sorting
from hoptrace_dashboards.components.layout import Column, Row, placeholder
from hoptrace_dashboards.components.payloads import one_line
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.pages.postmortem.step import step_kind
from hoptrace_dashboards.pages.postmortem.step_list import StepList, list_steps
from hoptrace_dashboards.pages.postmortem.step_table import step_table
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails
from hoptrace_dashboards.state.url import Address

_MAX_INDENT = 8


def steps_tab(context: PageContext, run: RunDetails, selected: Step) -> Content:
    address = context.address
    listed = list_steps(address, run, selected)
    steps, shown = listed.steps, set(listed.steps)

    def name(step: Step) -> Node:
        depth, ancestor = 0, step.parent
        while ancestor is not None and depth < _MAX_INDENT:
            depth, ancestor = depth + (ancestor in shown), ancestor.parent
        error = el("span.is-bad", " ", one_line(step.error, 80)) if step.error else None
        return el(
            "span.nested", labels.truncate_name(step.span.name), error, style=f"--depth:{depth}"
        )

    def cost(step: Step) -> Content:
        call = run.calls.get(step)
        has_cost = call and (step.role is Role.MODEL or call.cost_usd)
        return labels.cost(call.cost_usd, call.is_unpriced) if call and has_cost else None

    columns = [
        Column("Step", lambda r: name(r["step"]), "prose"),
        Column("Kind", lambda r: el("span.faint", step_kind(r["step"])), "tight optional"),
        Column("Agent", lambda r: labels.agent(context, r["step"].turn.agent, False), "name"),
        Column("At", lambda r: duration(max(run.loaded.offset_s(r["step"].start), 0))),
        Column("Took", lambda r: duration((r["step"].end - r["step"].start) / 1e9)),
        Column("Cost", lambda r: cost(r["step"])),
    ]
    follows = address.get("span") and selected in shown
    page, pager = sorting.page_slice(address, len(steps), steps.index(selected) if follows else 0)
    rows: list[Row] = [{"step": step, "span_id": step.span.span_id} for step in steps[page]]
    search_box = controls.text_input(
        "find", context.address.get("find"), (), "Find by name, agent, error or id"
    )
    listing = (
        step_table(context, run, selected, columns, rows, "span_id")
        if rows
        else placeholder("None.")
    )
    search = controls.form(address, ["find"], el(".find", search_box))
    return [el(".step-tools", search, _plumbing_switch(address, listed)), listing, pager]


def _plumbing_switch(address: Address, listed: StepList) -> Node | None:
    if not listed.plumbing or address.get("find"):
        return None
    shows_all = address.get("steps") == "all"
    note = el(
        "span.note",
        f"{plural(listed.plumbing, 'span')} of plumbing {'shown' if shows_all else 'hidden'}",
        tip="A runtime's own messages, set-up, second reports of a call, log records, and quick "
        "spans that only wrap others or pass a value on",
    )
    choices = {"main": "Main steps", "all": f"All {count(listed.total)}"}
    return el(".actions", note, controls.toggle(address, "steps", choices, "Which steps to list"))
