"""The Steps tab: the run's spans as a tree."""

from hoptrace_analysis.formatting.humanize import duration
from hoptrace_analysis.model import Role, Step
from hoptrace_dashboards.components import controls, labels, sorting
from hoptrace_dashboards.components.layout import Column, Row, placeholder
from hoptrace_dashboards.components.payloads import one_line
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.pages.postmortem.step import step_kind
from hoptrace_dashboards.pages.postmortem.step_table import step_table
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails

_MAX_INDENT = 8


def steps_tab(context: PageContext, run: RunDetails, selected: Step) -> Content:
    steps = run.steps_depth_first
    if search_text := (context.address.get("find") or "").lower():
        steps = [
            step
            for step in steps
            if search_text in f"{step.span.name} {step.turn.agent} {step.error or ''}".lower()
            or step.span.span_id.startswith(search_text)
        ]

    def name(step: Step) -> Node:
        depth, ancestor = 0, step.parent
        while ancestor is not None and depth < _MAX_INDENT:
            depth, ancestor = depth + 1, ancestor.parent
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
    page, pager = sorting.page_slice(context.address, len(steps))
    rows: list[Row] = [{"step": step, "span_id": step.span.span_id} for step in steps[page]]
    search_box = controls.text_input(
        "find", context.address.get("find"), (), "Find by name, agent, error or id"
    )
    listing = (
        step_table(context, run, selected, columns, rows, "span_id")
        if rows
        else placeholder("None.")
    )
    return [controls.form(context.address, ["find"], el(".find", search_box)), listing, pager]
