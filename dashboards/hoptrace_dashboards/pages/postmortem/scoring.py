"""The Post-mortem page's forms that score a run, an agent or a step, and remove a score."""

from hoptrace_analysis.model import NO_AGENT, Step
from hoptrace_dashboards.components.controls import field, select
from hoptrace_dashboards.markup import Node, el
from hoptrace_dashboards.state.run_cache import RunDetails

SAVE_PATH, REMOVE_PATH = "/_score", "/_score/remove"
_MAX_AGENTS = 100


def score_menu(run: RunDetails, selected: Step) -> Node:
    agents = [lane.agent for lane in run.lanes if lane.agent != NO_AGENT][:_MAX_AGENTS]
    subjects = {
        "": "The whole run",
        f"span_id:{selected.span.span_id}": f"This step: {selected.span.name}",
        **{f"agent:{agent}": f"Agent: {agent}" for agent in agents},
    }
    form = el(
        "form.score",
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
                autocomplete="off",
            ),
        ),
        field("Comment", el("input", name="comment", placeholder="Optional", autocomplete="off")),
        el("button.primary", "Save the score"),
        data_posts=SAVE_PATH,
        data_failure="The score was not saved",
        key=run.report.run_id,
    )
    return el("details.menu", el("summary.button", "Give a score"), el(".popover", form))


def remove_button(run: RunDetails, name: str, score_id: str) -> Node:
    fields = {"run": run.report.run_id, "name": name, "score": score_id}
    return el(
        "form",
        (el("input", type="hidden", name=key, value=value) for key, value in fields.items()),
        el("button", "Remove"),
        data_posts=REMOVE_PATH,
        data_failure="The score was not removed",
        key=score_id,
    )
