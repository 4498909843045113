"""AG2, both version 1 and the classic 0.x."""

import re
from collections.abc import Collection

from hoptrace._protocol import semconv
from hoptrace_analysis.dialects import usage
from hoptrace_analysis.model import Placement, Role, Step
from hoptrace_analysis.model.span import Span

_KIND = "ag2.span.type"


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return _KIND in keys


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    if attributes[_KIND] == "usage":  # It repeats a call, or sums up a delegation.
        step.role = Role.OTHER
    elif step.role is Role.MODEL:
        is_claude = attributes.get(semconv.PROVIDER) in ("anthropic", "bedrock")
        step.request = request = usage.read_call(span, ("cached",) if is_claude else ())
        # Only the classic releases give a cost, and they give no cache counts.
        is_classic = "gen_ai.usage.cost" in attributes
        request.is_cache_unknown = is_classic and request.usage.cache_read is None
    elif step.role is Role.TOOL:
        step.transfers_to = tuple(re.sub(r"_\d+$", "", name) for name in step.transfers_to)
    elif step.agent == "_Group_Tool_Executor":  # It runs the last speaker's tools.
        step.agent, step.placement = None, Placement.JOINS_SIBLING
    elif step.role is Role.AGENT and step.agent in ("chat_manager", "_User"):
        step.fallback_role = Role.OTHER  # It is an agent only if it asks a model who speaks next.
