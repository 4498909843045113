"""The steps that the Steps tab lists, and the controls that move through them."""

from typing import NamedTuple

from hoptrace_analysis.formatting.humanize import count
from hoptrace_analysis.model import Step
from hoptrace_dashboards.markup import Node, el
from hoptrace_dashboards.state.run_cache import RunDetails
from hoptrace_dashboards.state.url import Address

_NEIGHBOURS = 20  # How far key presses can get ahead of the page.


class StepList(NamedTuple):
    steps: list[Step]
    total: int  # With the plumbing, and without a search.
    plumbing: int  # How many of those are hidden unless all are asked for.


def list_steps(address: Address, run: RunDetails, selected: Step) -> StepList:
    """A search looks through the plumbing too, and the selected step is never folded away."""
    steps = [step for step in run.steps_depth_first if step not in run.withdrawn_scores]
    main = [step for step in steps if step not in run.plumbing or step is selected]
    listed = steps if address.get("steps") == "all" else main
    if text := (address.get("find") or "").strip().lower():
        listed = [
            step
            for step in steps
            if text in f"{step.span.name} {step.turn.agent} {step.error or ''}".lower()
            or step.span.span_id.startswith(text)
        ]
    return StepList(listed, len(steps), len(steps) - len(main))


def step_controls(address: Address, run: RunDetails, selected: Step) -> Node:
    """Links to the steps before and after the selected one. `steps.js` gives them their keys."""
    steps = list_steps(address, run, selected).steps
    listed = set(steps)
    order = [step for step in run.steps_depth_first if step in listed or step is selected]
    index = order.index(selected) if selected in order else 0

    def link(direction: str, label: str, key: str, neighbours: list[Step]) -> Node:
        ids = [step.span.span_id for step in neighbours[:_NEIGHBOURS]]
        return el(
            "a",
            label,
            el("kbd", key),
            href=address.link_with(span=ids[0]) if ids else None,
            rel=direction,
            data_steps=" ".join(ids),
            aria_label=f"{label} step",
            aria_keyshortcuts=key,
        )

    links = (
        link("prev", "Previous", "k", order[:index][::-1]),
        link("next", "Next", "j", order[index + 1 :]),
    )
    position = f"Step {count(index + 1)} of {count(len(steps))}" if selected in listed else None
    return el(
        ".step-controls",
        el("button.return", "Go back", type="button", aria_label="Go back to where you were"),
        el(".switch", links),
        el("span.note", position),
    )
