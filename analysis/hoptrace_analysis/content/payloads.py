"""What a step was given and what it gave, wherever its dialect keeps that. Read only on demand."""

from typing import Any, NamedTuple

import orjson

from hoptrace._protocol import semconv
from hoptrace._protocol.content_keys import PAYLOAD_KEYS
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import dig, parse_json, text
from hoptrace_analysis.model.span import LOG_SCOPE

_FLATTENED = {
    semconv.INPUT: ("llm.input_messages.{}.message.", "gen_ai.prompt.{}."),
    semconv.OUTPUT: ("llm.output_messages.{}.message.", "gen_ai.completion.{}."),
}
_FINISH = (
    semconv.FINISH_REASONS,
    "llm.finish_reason",
    "anthropic.message.stop_reason",
    "gen_ai.completion.0.finish_reason",
)
_LIMITS = ("length", "max_tokens", "max_output_tokens")
# Where a model's words are, within each shape of output.
_WORDS: tuple[tuple[str | int, ...], ...] = (
    (0, "parts", 0, "content"),
    (0, "content"),
    (0, "text"),
    ("choices", 0, "message", "content"),
    ("generations", 0, 0, "text"),
    ("content", 0, "text"),
    ("output", -1, "content", 0, "text"),
    ("content",),
)


class Payload(NamedTuple):
    text: str | None = None
    is_truncated: bool = False
    violation: str | None = None
    digest: str | None = None

    @property
    def identity(self) -> str | None:
        """Equal for equal content, even if the text is withheld."""
        return self.digest or self.text


def input_of(step: Step) -> Payload:
    """Its arguments, its prompt, or the payload that it sends or writes."""
    return _side(step, semconv.INPUT)


def output_of(step: Step) -> Payload:
    return _side(step, semconv.OUTPUT)


def _side(step: Step, side: str) -> Payload:
    attributes = step.span.attributes
    if step.from_shim:
        own = attributes.get(side)
        own = own if isinstance(own, str) else None
        digest = text(attributes, side + semconv.DIGEST) if own is None else None
        breach = text(attributes, side + semconv.BREACH)
        return Payload(own, side + semconv.CUT in attributes, breach, digest)
    found = _first(attributes, PAYLOAD_KEYS[side])
    if found is None:
        found = _flattened(attributes, side) or _from_events(step, side)
    if found is not None and not isinstance(found, str):
        found = orjson.dumps(found).decode()
    is_cut = found is not None and found.endswith("…[cut]")
    return Payload(found, is_cut, digest=text(attributes, side + semconv.DIGEST))


def _first(attributes: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if key in attributes:
            return attributes[key]
    return None


def _flattened(attributes: dict[str, Any], side: str) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for pattern in _FLATTENED[side]:
        while f"{(prefix := pattern.format(len(messages)))}role" in attributes:
            messages.append({key: attributes.get(prefix + key) for key in ("role", "content")})
    return messages


def _events_of(step: Step) -> list[tuple[str, dict[str, Any]]]:
    """The name and attributes of each of the step's events and log records."""
    logs = (child.span for child in step.children if child.span.scope == LOG_SCOPE)
    events = [(event["name"], event["attributes"]) for event in step.span.events]
    return events + [(record.name, record.attributes) for record in logs]


def _from_events(step: Step, side: str) -> Any:
    messages = []
    for name, attributes in _events_of(step):
        if whole := _first(attributes, PAYLOAD_KEYS[side]):
            return whole
        is_output = name == "gen_ai.choice"
        if (is_output or name.endswith(".message")) and is_output == (side == semconv.OUTPUT):
            body = attributes.get("content", attributes.get("message", attributes.get("body")))
            body = dig(body, "message", "content") or dig(body, "content") or body
            messages.append(
                {"role": "assistant" if is_output else name.split(".")[-2], "content": body}
            )
    if step.role is Role.TOOL and len(messages) == 1:
        return messages[0]["content"]
    return messages or None


def answer_of(step: Step) -> Payload:
    """A model's answer, without the envelope that it came in."""
    output = output_of(step)
    if step.from_shim or output.text is None:
        return output
    whole = parse_json(output.text)
    if not isinstance(whole, list | dict):
        return output
    found = (dig(whole, *path) for path in _WORDS)
    return output._replace(
        text=next((each for each in found if each and isinstance(each, str)), None)
    )


def hit_token_limit(step: Step) -> bool:
    attributes = step.span.attributes
    if attributes.keys().isdisjoint(_FINISH):
        return False
    reasons = str([attributes.get(key) for key in _FINISH]).lower()
    return any(limit in reasons for limit in _LIMITS)
