"""LiteLLM's own `otel` callback."""

import re
from collections.abc import Collection

from hoptrace_analysis.dialects import usage
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import text
from hoptrace_analysis.model.span import Span

_RAW_KEY = re.compile(r"llm\.(\w+)\.")


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return scope == "litellm" or "litellm.call_id" in keys


def read(span: Span, step: Step) -> None:
    if span.name not in ("litellm_request", "raw_gen_ai_request"):
        # It has written a call onto the application's own span.
        if step.role is Role.MODEL and step.agent:
            step.role = Role.AGENT
        elif step.role is Role.MODEL:
            step.fallback_role = Role.OTHER
        return
    attributes = span.attributes
    step.role = Role.MODEL
    step.request = request = usage.read_call(span)
    request.is_replayed |= attributes.get("litellm.cache_hit") is True
    if span.name == "raw_gen_ai_request":  # It has the provider's fields, as `llm.<provider>.*`.
        provider = next((match[1] for match in map(_RAW_KEY.match, attributes) if match), None)
        request.provider = None if provider == "None" else provider
        request.response_id = text(attributes, f"llm.{provider}.id")
