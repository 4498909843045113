"""The OpenAI Agents SDK, as traced by OpenInference."""

from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import text
from hoptrace_analysis.model.span import Span

_SCOPE = "openinference.instrumentation.openai_agents"


def read(span: Span, step: Step) -> None:
    if span.scope != _SCOPE and not span.name.startswith("handoff to "):
        return
    if step.role is Role.AGENT and not text(span.attributes, "agent.name", "graph.node.id"):
        # The workflow's wrapper has the kind AGENT too.
        step.role, step.agent, step.label = Role.OTHER, None, span.name
    elif step.role is Role.TOOL and span.name.startswith("handoff to "):
        step.transfers_to = (span.name.removeprefix("handoff to "),)
    elif step.request and span.name == "generation" and step.request.usage.cache_read is None:
        # With chat completions it records only input and output.
        step.request.is_cache_unknown = True
