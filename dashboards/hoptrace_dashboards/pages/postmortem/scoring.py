"""Giving a score from the post-mortem."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_analysis.model import NO_AGENT, Step
from hoptrace_analysis.model.attributes import number
from hoptrace_collector import HoptraceError, connect
from hoptrace_dashboards.components.controls import field, select
from hoptrace_dashboards.markup import Node, el
from hoptrace_dashboards.state.run_cache import CachedRun

_MOST_AGENTS = 100


class Reply(TypedDict):
    text: str
    is_error: bool


def menu(run: CachedRun, chosen: Step) -> Node:
    agents = [lane.agent for lane in run.lanes if lane.agent != NO_AGENT][:_MOST_AGENTS]
    subjects = {
        "": "The whole run",
        f"span_id:{chosen.span.span_id}": f"This step: {chosen.span.name}",
        **{f"agent:{agent}": f"Agent: {agent}" for agent in agents},
    }
    form = el(
        "form",
        el("input", type="hidden", name="run", value=run.report.run_id),
        field("Of", select("subject", subjects, None)),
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
    return el("details.menu", el("summary.button", "Give a score"), el(".sheet", form))


def give_score(target: str | Path, form: Mapping[str, object]) -> Reply:
    name, subject, run, comment = (
        str(form.get(key, "")) for key in ("name", "subject", "run", "comment")
    )
    kind, _, which = subject.partition(":")
    try:
        if (value := number(form.get("value"))) is None:
            raise HoptraceError("a score is a number; give one such as 0.8")
        connect(target).score(
            name.strip(),
            value,
            run_id=run,
            agent=which if kind == "agent" else None,
            span_id=which if kind == "span_id" else None,
            comment=comment or None,
        )
    except HoptraceError as error:
        return Reply(text=f"The score was not saved: {error}", is_error=True)
    return Reply(text=f"Saved: {truncate(name, 60)} = {value:g}", is_error=False)
