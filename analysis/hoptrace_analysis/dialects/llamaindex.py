"""LlamaIndex, as traced by OpenInference. A turn is a series of workflow steps, side by side."""

import re
from collections.abc import Collection

from hoptrace._pricing.responses import read_summary
from hoptrace._pricing.summaries import summarise_repr
from hoptrace_analysis.dialects import usage
from hoptrace_analysis.model import Coverage, Placement, Role, Step
from hoptrace_analysis.model.attributes import parse_object, text
from hoptrace_analysis.model.span import Span

_AGENT_STEPS = (".setup_agent", ".run_agent_step")
_LATER_STEPS = (".parse_agent_output", ".call_tool", ".aggregate_tool_results")
_AGENT_NAME = re.compile(r"current_agent_name=(?:'([^'\\]+)'|\\?\"([^\"\\]+)\\?\")")


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return scope == "openinference.instrumentation.llama_index"


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    if step.role is Role.MODEL and span.name.rpartition(".")[2].startswith("_prepare_"):
        step.role = Role.OTHER  # It only builds the request.
    elif step.role is Role.MODEL:
        step.request = request = usage.read_call(span)
        request.is_cache_unknown = request.usage.cache_read is None
    elif step.role is Role.TOOL and step.label == "handoff":
        arguments = parse_object(parse_object(attributes.get("input.value")).get("kwargs"))
        step.transfers_to = (text(arguments, "to_agent") or "",)
    elif span.name.endswith((*_AGENT_STEPS, *_LATER_STEPS)):
        step.role, step.agent, step.placement = Role.OTHER, None, Placement.JOINS_SIBLING
        # The name is the event's last field, so it comes after any text that the event quotes.
        if span.name.endswith(_AGENT_STEPS):
            names = _AGENT_NAME.findall(text(attributes, "input.value") or "")
            step.agent = "".join(names[-1]) if names else None
        elif span.name.endswith(".parse_agent_output"):
            _read_raw_response(span, step)
    elif step.role is Role.AGENT and span.name.endswith(".run"):
        step.fallback_role = Role.OTHER


def _read_raw_response(span: Span, step: Step) -> None:
    """The step's event has the provider's response, with counts that the call's span may lack."""
    event = text(parse_object(span.attributes.get("input.value")), "ev") or ""
    _, found, raw = event.rpartition(" raw=")
    if found and "usage" in (summary := summarise_repr(raw.rpartition(", tool_calls=[")[0])):
        step.counts, step.coverage = read_summary(summary, "input.value"), Coverage.LAST_CALL
        step.counts.is_quoted = True
