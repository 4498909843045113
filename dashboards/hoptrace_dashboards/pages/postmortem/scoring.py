"""The form that scores a run, an agent or a step from the Post-mortem page."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_analysis.model import NO_AGENT, Step
from hoptrace_analysis.model.attributes import number
from hoptrace_collector import HoptraceError, connect
from hoptrace_dashboards.components.controls import field, select
from hoptrace_dashboards.markup import Node, el
from hoptrace_dashboards.state.run_cache import RunDetails

_MAX_AGENTS = 100


class Toast(TypedDict):
    """A brief message that the browser shows after the form is submitted."""

    text: str
    is_error: bool


def score_menu(run: RunDetails, selected: Step) -> Node:
    agents = [lane.agent for lane in run.lanes if lane.agent != NO_AGENT][:_MAX_AGENTS]
    subjects = {
        "": "The whole run",
        f"span_id:{selected.span.span_id}": f"This step: {selected.span.name}",
        **{f"agent:{agent}": f"Agent: {agent}" for agent in agents},
    }
    form = el(
        "form",
        el("input", type="hidden", name="run", value=run.report.run_id),
        field("Applies to", select("subject", subjects, None)),
        field("Name", el("input", name="name", value="quality", required=True, maxlength=200)),
        field(
            "Value; below 0.5 is low",
            el(
                "input",
                name="value",
                type="number",
                step="any",
                required=True,
                placeholder="0 to 1",
            ),
        ),
        field("Comment", el("input", name="comment", placeholder="Optional", autocomplete="off")),
        el("button.primary", "Save the score"),
        data_sends="score",
        key=run.report.run_id,
    )
    return el("details.menu", el("summary.button", "Give a score"), el(".popover", form))


def save_score(target: str | Path, form: Mapping[str, object]) -> Toast:
    name, subject, run, comment = (
        str(form.get(key, "")) for key in ("name", "subject", "run", "comment")
    )
    kind, _, subject_id = subject.partition(":")
    try:
        if (value := number(form.get("value"))) is None:
            raise HoptraceError("a score must be a number, such as 0.8")
        connect(target).score(
            name.strip(),
            value,
            run_id=run,
            agent=subject_id if kind == "agent" else None,
            span_id=subject_id if kind == "span_id" else None,
            comment=comment or None,
        )
    except HoptraceError as error:
        return Toast(text=f"The score was not saved: {error}", is_error=True)
    return Toast(text=f"Saved: {truncate(name, 60)} = {value:g}", is_error=False)
