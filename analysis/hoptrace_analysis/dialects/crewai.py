"""CrewAI. A coworker that is given a task may have no span except the delegation tool's."""

import re

from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import parse_object, text
from hoptrace_analysis.model.span import Span

_DELEGATION = re.compile(r"(delegate.work|ask.question).to.co.?worker", re.IGNORECASE)
_ROLE_IN_REPR = re.compile(r"""\brole=(['"]?)(.+?)(?:\1,? goal=)""", re.DOTALL)
_ARGUMENTS = ("input.value", "gen_ai.tool.call.arguments", "traceloop.entity.input")


def read(span: Span, step: Step) -> None:
    if step.role is Role.TOOL and _DELEGATION.match(step.label or ""):
        arguments = parse_object(text(span.attributes, *_ARGUMENTS))
        arguments = parse_object(arguments.get("kwargs")) or arguments
        coworker = text(arguments, "coworker", "co_worker") or "(coworker)"
        step.role, step.fallback_role = Role.AGENT, Role.TOOL
        step.agent = " ".join(coworker.strip("[]").split()).strip("\"'")
    elif span.name == "Task._execute_core" and step.agent == span.name:
        # Early releases give the agent's role only in the task's arguments.
        agent = parse_object(span.attributes.get("input.value")).get("agent")
        role = _ROLE_IN_REPR.search(agent) if isinstance(agent, str) else None
        name = role[2] if role else text(parse_object(agent), "role")
        step.agent = " ".join(name.replace("\\n", " ").split()) if name else step.agent
    elif span.name.endswith(".kickoff") and "graph.node.id" not in span.attributes:
        step.role, step.agent = Role.OTHER, None
        step.label = re.sub(r"_[0-9a-f-]{36}$", "", span.name.removesuffix(".kickoff"))
