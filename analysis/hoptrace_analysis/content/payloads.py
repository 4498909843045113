"""What a step was given and what it gave, wherever its dialect keeps that. Read only on demand."""

from typing import Any, NamedTuple

import orjson

from hoptrace._protocol import semconv
from hoptrace_analysis.dialects import log_records
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import dig, parsed, text

_KEYS = {
    semconv.INPUT: (
        semconv.INPUT,
        "gen_ai.input.messages",
        "gen_ai.tool.call.arguments",
        "input.value",
        "traceloop.entity.input",
        "langfuse.observation.input",
        "gcp.vertex.agent.tool_call_args",
        "tool_arguments",
        "gen_ai.prompt",
    ),
    semconv.OUTPUT: (
        semconv.OUTPUT,
        "gen_ai.output.messages",
        "gen_ai.tool.call.result",
        "output.value",
        "traceloop.entity.output",
        "langfuse.observation.output",
        "gcp.vertex.agent.tool_response",
        "tool_response",
        "final_result",
        "gen_ai.completion",
    ),
}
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


class Content(NamedTuple):
    text: str | None = None
    is_cut: bool = False
    breach: str | None = None
    digest: str | None = None

    @property
    def identity(self) -> str | None:
        """Equal for equal content, even if the text is withheld."""
        return self.digest or self.text


def given(step: Step) -> Content:
    """Its arguments, its prompt, or the payload that it sends or writes."""
    return _side(step, semconv.INPUT)


def gave(step: Step) -> Content:
    return _side(step, semconv.OUTPUT)


def _side(step: Step, side: str) -> Content:
    attributes = step.span.attributes
    if step.lane is not None:
        own = attributes.get(side)
        own = own if isinstance(own, str) else None
        digest = text(attributes, side + semconv.DIGEST) if own is None else None
        breach = text(attributes, side + semconv.BREACH)
        return Content(own, side + semconv.CUT in attributes, breach, digest)
    found = _first(attributes, _KEYS[side])
    if found is None:
        found = _flattened(attributes, side) or _from_events(step, side)
    if found is not None and not isinstance(found, str):
        found = orjson.dumps(found).decode()
    is_cut = found is not None and found.endswith("…[cut]")
    return Content(found, is_cut, digest=text(attributes, side + semconv.DIGEST))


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


def _from_events(step: Step, side: str) -> Any:
    messages = []
    for name, attributes in log_records.of(step):
        if whole := _first(attributes, _KEYS[side]):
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


def words(step: Step) -> Content:
    """A model's answer, without the envelope that it came in."""
    output = gave(step)
    if step.lane is not None or output.text is None:
        return output
    whole = parsed(output.text)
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
