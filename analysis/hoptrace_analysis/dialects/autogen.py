"""AutoGen's runtime, which starts a new trace for each message that it publishes."""

import re
from collections.abc import Collection

from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import text
from hoptrace_analysis.model.span import Span

_TEAM_ID = re.compile(r"_[0-9a-f-]{36}$")
_NOT_AGENTS = ("GroupChatManager", "ChatAgentContainer", "GraphFlowManager")


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return "messaging.operation" in keys


def read(span: Span, step: Step) -> None:
    if not span.name.startswith("autogen "):
        return
    step.role, step.label = Role.RUNTIME, None
    # An agent written on the core API has no span other than the one that handles a message.
    recipient = text(span.attributes, "recipient_agent_type")
    kind = text(span.attributes, "recipient_agent_class") or ""
    if recipient and span.name.startswith("autogen process") and not kind.endswith(_NOT_AGENTS):
        step.role, step.fallback_role = Role.AGENT, Role.RUNTIME
        step.agent = _TEAM_ID.sub("", recipient)
