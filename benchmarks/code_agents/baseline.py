"""Two plain rules, which the detectors must not fall behind."""

from hoptrace_analysis.model import Role


def flag_steps(run):
    """The span ids of the model calls that either rule flags."""
    calls = [*_answers_without_tools(run), *_calls_of_failed_steps(run)]
    return {call.span.span_id for call in calls}


def _answers_without_tools(run):
    """An agent's last model call, if it had tools and no tool call in the run had succeeded."""
    tools = (s for s in run.steps if s.role is Role.TOOL and s.label != "final_answer")
    first_ns = min((step.end for step in tools if step.error is None), default=run.end)
    for turn in run.turns:
        attributes = turn.start_step.span.attributes
        has_tools = str(attributes.get("smolagents.tools_names")).count(",") > 0
        calls = [call.step for call in turn.calls if call.request]
        if has_tools and calls and calls[-1].start < first_ns:
            yield calls[-1]


def _calls_of_failed_steps(run):
    for call in (call.step for call in run.calls if call.request):
        if call.parent and call.parent.span.name.startswith("Step ") and call.parent.error:
            yield call
