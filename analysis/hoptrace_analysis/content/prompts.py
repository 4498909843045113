"""Abridges the span of a model call: a short note takes the place of its prompt.

An agent sends its whole conversation with every call, so a run's prompts grow with the square of
its steps. The analysis needs only their sizes, their digests and what `prompt_notes` keeps. A
report fetches a prompt to show it.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import orjson

from hoptrace._protocol import semconv
from hoptrace._protocol.content_keys import PAYLOAD_KEYS, PROMPT_NOTE
from hoptrace_analysis.content import payloads, prompt_notes
from hoptrace_analysis.model import Step
from hoptrace_analysis.model.attributes import byte_size
from hoptrace_analysis.model.span import ABRIDGED, Span

# The attributes that a call repeats from the call before it. A store's format depends on this list.
PROMPT_KEY = re.compile(
    r"gen_ai\.(input\.messages|system_instructions|tool\.definitions|prompt(\.\d)?)"
    r"|llm\.(input_messages\.|tools\.|prompts|invocation_parameters|request\.functions\.|\w+\.messages)"
    r"|input\.value|hoptrace\.input$|traceloop\.entity\.input|langfuse\.observation\.input"
    r"|mlflow\.(spanInputs|chat\.tools)|ai\.prompt\.(messages|tools)|gcp\.vertex\.agent\.llm_request"
    r"|haystack\.agent\.step\.llm\.input"
)
# An attribute's values that mark a model call, for each emitter.
_CALL_KINDS = {
    semconv.OPERATION: ("chat", "generate_content", "text_completion"),
    semconv.OPENINFERENCE_KIND: ("LLM",),
    "langfuse.observation.type": ("generation",),
    "llm.request.type": ("chat", "completion"),
    "mlflow.spanType": ('"CHAT_MODEL"', '"LLM"'),
    "ai.operationId": ("ai.generateText.doGenerate", "ai.streamText.doStream"),
}
_CALL_KEYS = ("haystack.agent.step.llm.input", "gcp.vertex.agent.llm_request")


def is_model_call(span: Span) -> bool:
    """A quick and cautious test, since it runs on every span before that is acknowledged."""
    attributes = span.attributes
    if span.name.startswith(("invoke_", "execute_tool ")) or "litellm.call_id" in attributes:
        return False  # LiteLLM writes its calls onto other spans.
    for key, kinds in _CALL_KINDS.items():
        if key in attributes and attributes[key] in kinds:
            return True
    return span.name == "raw_gen_ai_request" or not attributes.keys().isdisjoint(_CALL_KEYS)


@lru_cache(maxsize=65_536)
def prompt_part(key: str) -> str | None:
    """Return the start of the key if it holds a part of the prompt. Neighbouring keys share it."""
    match = PROMPT_KEY.match(key)
    return match[0].rstrip("0123456789") if match else None


def abridged(span: Span) -> Span:
    step = Step(span, 0, 0)
    prompt = payloads.input_of(step)
    text = f"{prompt.identity}{payloads.system_instructions_of(step) or ''}"
    note = {
        "digest": prompt.identity and hashlib.sha256(text.encode()).hexdigest()[:16],
        "is_truncated": prompt.is_truncated or semconv.INPUT + semconv.TRUNCATED in span.attributes,
        "sizes": _sizes(span.attributes),
    }
    kept = {key: value for key, value in span.attributes.items() if not prompt_part(key)}
    notes = {
        ABRIDGED: orjson.dumps(note).decode(),
        PROMPT_NOTE: prompt_notes.write(step, prompt.text, kept),
    }
    return replace(span, attributes=kept | notes)


def _sizes(attributes: Mapping[str, Any]) -> dict[str, int | None]:
    keys = (key for key in PAYLOAD_KEYS[semconv.INPUT] if key in attributes)
    return {key: byte_size(attributes, key) for key in keys}
