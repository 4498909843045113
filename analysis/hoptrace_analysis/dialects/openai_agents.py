"""The OpenAI Agents SDK, as OpenInference writes it."""

from hoptrace_analysis.dialects.values import text
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.spans import Span


def read(span: Span, step: Step) -> None:
    if span.scope != "openinference.instrumentation.openai_agents":
        return
    if step.role is Role.AGENT and not text(span.attributes, "agent.name", "graph.node.id"):
        # The workflow's wrapper has the kind AGENT too.
        step.role, step.agent, step.label = Role.OTHER, None, span.name
    elif step.role is Role.TOOL and span.name.startswith("handoff to "):
        step.transfers_to = (span.name.removeprefix("handoff to "),)
