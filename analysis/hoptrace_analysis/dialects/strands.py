"""Strands Agents."""

from collections.abc import Collection

from hoptrace._protocol import semconv
from hoptrace_analysis.model import Coverage, Step
from hoptrace_analysis.model.attributes import dig, parse_object, text
from hoptrace_analysis.model.span import Span


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return "gen_ai.system" in keys or semconv.PROVIDER in keys


def read(span: Span, step: Step) -> None:
    if "strands-agents" not in (
        span.attributes.get("gen_ai.system"),
        span.attributes.get(semconv.PROVIDER),
    ):
        return
    step.coverage = Coverage.LIFETIME
    if request := step.request or (step.counts if span.name == "chat" else None):
        request.provider = None
        usage = request.usage
        # Releases that give no finish reason also drop the cache counts.
        if (
            usage.cache_read is usage.cache_write is None
            and semconv.FINISH_REASONS not in span.attributes
        ):
            request.is_cache_unknown = True
            # For Claude they report only the uncached part of the input.
            if "claude" in (request.request_model or "").lower():
                request.usage = usage._replace(input=None)
    elif step.transfers_to == ("",):
        events = (
            event["attributes"] for event in span.events if event["name"] == "gen_ai.tool.message"
        )
        arguments = parse_object(dig(next(events, None), "content"))
        step.transfers_to = (text(arguments, "agent_name") or "",)
