"""Runs with content, written as what each agent was asked, called and said."""

import itertools

from hoptrace_analysis.attribution.pipeline import attribute
from wrong_answers.spans import team_spans

_ids = itertools.count(1)
SEARCH = {
    "name": "search",
    "parameters": {
        "type": "object",
        "properties": {"query": {"type": "string"}, "limit": {"type": "integer"}},
        "required": ["query"],
    },
}


def tool(result, name="search", arguments=None, **more):
    step = {"type": "tool", "name": name, "arguments": arguments or {"query": "the subject"}}
    return step | {"result": result} | more


def code(source, observation, **more):
    return {
        "type": "code",
        "output": f"Thought: go.\n```py\n{source}\n```",
        "observation": observation,
    } | more


def turn(agent, *steps, **more):
    """Text is the model's answer, and a turn is a delegate. `input` defaults to the last answer."""
    return {"type": "turn", "agent": agent, "steps": steps} | more


def team(request, *agents):
    """The spans of a pipeline."""
    turns, numbers = [], itertools.count(1)

    def add(written, given, parent):
        made = written | {"id": f"t{len(turns)}", "parent": parent, "steps": []}
        made.setdefault("input", given)
        turns.append(made)
        for step in written["steps"]:
            step = {"type": "model", "output": step} if isinstance(step, str) else step
            step_id = f"s{next(numbers)}"
            if step["type"] == "turn":
                step = {"type": "delegate", "turn": add(step, given, made["id"])["id"]}
            made["steps"].append(step | {"id": step_id})
        made["output"] = made["steps"][-1]["output"]
        return made

    answer = request
    for agent in agents:
        answer = add(agent, answer, None)["output"]
    run = {"id": f"run {next(_ids)}", "request": request, "turns": turns, "answer": answer}
    return team_spans(run)


def findings(spans):
    [run] = attribute(spans)
    return [(finding.kind.name, finding.blamed_agent) for finding in run.findings]
