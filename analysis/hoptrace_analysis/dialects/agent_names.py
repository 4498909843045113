"""Reduces the name that an emitter gives an agent to the one that people would use."""

import re
from functools import lru_cache

from hoptrace_analysis.model import Placement, Role, Step
from hoptrace_analysis.model.span import Span

UNNAMED = "agent"
# A coding agent, and one that it starts whose kind the spans do not give.
MAIN = "main"
SUBAGENT = "subagent"
_UUID = r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
_GENERATED = re.compile(
    rf"^run\.{_UUID}$"  # Koog names the span for its run, and the agent not at all.
    rf"|[\s_:.#/-]*[(\[]?{_UUID}[)\]]?"
    r"|(^|[\s_:.#/-]+)[(\[]?(step|turn|iteration)[\s_:#-]*\d+[)\]]?$"
    r"|(^Task)?\._execute_core$|\.(a?run|a?invoke|execute|__call__)$",
    re.IGNORECASE,
)
_OPERATION = re.compile(r"^agent_run \[(.+)\]$")


def read(span: Span, step: Step) -> None:
    if step.agent is not None and (name := _clean(step.agent)) != step.agent:
        step.agent = name or UNNAMED
        if not name and step.role is Role.AGENT:
            step.placement = Placement.NAMED_BY_PARENT


@lru_cache(maxsize=4096)
def _clean(name: str) -> str:
    cleaned = _GENERATED.sub("", _OPERATION.sub(r"\1", name))
    return name if cleaned == name else cleaned.strip(" _:.-")
