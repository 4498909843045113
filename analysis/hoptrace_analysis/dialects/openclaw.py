"""OpenClaw's `diagnostics-otel` plugin. This follows its documentation, and has no recording."""

from collections.abc import Collection

from hoptrace_analysis.dialects import usage
from hoptrace_analysis.dialects.agent_names import UNNAMED
from hoptrace_analysis.model import Coverage, Placement, Role, Source, Step
from hoptrace_analysis.model.attributes import text
from hoptrace_analysis.model.span import Span

_UNIT = "openclaw.model_call.observation_unit"
_PLACEHOLDERS = (None, "unknown", "none")


def applies_to(scope: str, keys: Collection[str]) -> bool:
    if scope.startswith("hoptrace"):
        return False
    return scope == "openclaw" or any(key.startswith("openclaw.") for key in keys)


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    agent = text(attributes, "openclaw.agent")
    agent = None if agent in _PLACEHOLDERS else agent
    if span.name in ("openclaw.run", "openclaw.harness.run"):
        step.role, step.agent, step.coverage = Role.AGENT, agent or UNNAMED, Coverage.OWN
        if span.name == "openclaw.harness.run":
            step.fallback_role = Role.OTHER
    # A plugin's own completion has no other span.
    elif span.name == "openclaw.model.usage" and attributes.get("openclaw.plugin") in _PLACEHOLDERS:
        step.role, step.agent, step.coverage = Role.AGENT, agent or UNNAMED, Coverage.OWN
        step.placement = Placement.TOTAL_OF_TURN
    elif span.name == "openclaw.model.call" or _UNIT in attributes or step.role is Role.MODEL:
        step.role, step.agent, step.request = Role.MODEL, agent, usage.read_call(span)
        step.request.is_total = attributes.get(_UNIT) == "turn"
    elif span.name == "openclaw.tool.execution":
        step.role, step.agent = Role.TOOL, agent
        step.label = text(attributes, "openclaw.toolName") or step.label
        if attributes.get("openclaw.outcome") == "blocked":
            step.error = f"blocked: {text(attributes, 'openclaw.deniedReason') or 'by policy'}"
    else:
        return
    step.source = Source.TELEMETRY
