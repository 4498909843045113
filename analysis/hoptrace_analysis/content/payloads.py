"""A step's input and output, wherever its emitter recorded them. They are read on demand."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from hoptrace._protocol import semconv
from hoptrace._protocol.content_keys import PAYLOAD_KEYS
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import dig, parse_json, parse_object, text
from hoptrace_analysis.model.span import ABRIDGED, LOG_SCOPE

FLATTENED_PREFIXES = {
    semconv.INPUT: ("llm.input_messages.{}.message.", "gen_ai.prompt.{}."),
    semconv.OUTPUT: ("llm.output_messages.{}.message.", "gen_ai.completion.{}."),
}
_MONOCLE_EVENTS = {semconv.INPUT: "data.input", semconv.OUTPUT: "data.output"}
_FINISH_REASON_KEYS = (
    semconv.FINISH_REASONS,
    "llm.finish_reason",
    "anthropic.message.stop_reason",
    "gen_ai.completion.0.finish_reason",
)
_TOKEN_LIMIT_REASONS = ("length", "max_tokens", "max_output_tokens")
# Where the text of a model's answer is, in each known format of response.
_ANSWER_PATHS: tuple[tuple[str | int, ...], ...] = (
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
        """A value that is equal for equal content, even if the text was withheld."""
        return self.digest or self.text


class _Keys(NamedTuple):
    """The attributes that describe one side of a step."""

    digest: str
    truncated: str
    violation: str
    first_roles: frozenset[str]  # Flattened messages start with one of these.


_KEYS = {
    side: _Keys(
        side + semconv.DIGEST,
        side + semconv.TRUNCATED,
        side + semconv.VIOLATION,
        frozenset(f"{pattern.format(0)}role" for pattern in patterns),
    )
    for side, patterns in FLATTENED_PREFIXES.items()
}
_NOT_RECORDED = Payload()


def input_of(step: Step) -> Payload:
    """The step's arguments, its prompt, or the payload that it sends or writes."""
    if ABRIDGED in step.span.attributes:
        note = parse_object(step.span.attributes[ABRIDGED])
        return Payload(None, note.get("is_truncated") is True, None, text(note, "digest"))
    return _payload(step, semconv.INPUT)


def output_of(step: Step) -> Payload:
    """The step's return value, or a model's whole response."""
    return _payload(step, semconv.OUTPUT)


def has_flattened_messages(attributes: dict[str, Any], side: str) -> bool:
    return not attributes.keys().isdisjoint(_KEYS[side].first_roles)


def _payload(step: Step, side: str) -> Payload:
    attributes, keys = step.span.attributes, _KEYS[side]
    digest = text(attributes, keys.digest) if keys.digest in attributes else None
    if step.from_shim:
        value = attributes.get(side)
        value, digest = (value, None) if isinstance(value, str) else (None, digest)
        violation = text(attributes, keys.violation)
        return Payload(value, keys.truncated in attributes, violation, digest)
    found = _first_present(attributes, PAYLOAD_KEYS[side])
    if found is None and has_flattened_messages(attributes, side):
        found = _flattened_messages(attributes, side)
    elif found is None and (step.span.events or step.children):
        found = _from_events(step, side)
    if found is None:
        return Payload(digest=digest) if digest else _NOT_RECORDED
    if not isinstance(found, str):
        found = orjson.dumps(found).decode()
    return Payload(found, found.endswith("…[cut]") or keys.truncated in attributes, None, digest)


def _first_present(attributes: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if key in attributes:
            return attributes[key]
    return None


def _flattened_messages(attributes: dict[str, Any], side: str) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for pattern in FLATTENED_PREFIXES[side]:
        while f"{(prefix := pattern.format(len(messages)))}role" in attributes:
            message = {key: attributes.get(prefix + key) for key in ("role", "content")}
            messages.append(message | _flattened_tool_calls(attributes, prefix))
    return messages


def _flattened_tool_calls(attributes: dict[str, Any], message: str) -> dict[str, Any]:
    calls: list[dict[str, Any]] = []
    for field in ("tool_calls.{}.tool_call.function.", "tool_calls.{}."):
        while name := attributes.get((prefix := message + field.format(len(calls))) + "name"):
            arguments = attributes.get(prefix + "arguments")
            calls.append({"function": {"name": name, "arguments": arguments}})
    return {"tool_calls": calls} if calls else {}


def events_of(step: Step) -> list[tuple[str, dict[str, Any]]]:
    """The name and attributes of each of the step's events and log records."""
    logs = (child.span for child in step.children if child.span.scope == LOG_SCOPE)
    events = [(event["name"], event["attributes"]) for event in step.span.events]
    return events + [(record.name, record.attributes) for record in logs]


def _from_events(step: Step, side: str) -> Any:
    messages = []
    for name, attributes in events_of(step):
        if document := _first_present(attributes, PAYLOAD_KEYS[side]):
            return document
        if name == _MONOCLE_EVENTS[side]:
            return _from_monocle(step, attributes)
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


def _from_monocle(step: Step, attributes: dict[str, Any]) -> Any:
    """Each of a model's messages is an object whose key is its role."""
    value = _first_present(attributes, ("input", "response", "output"))
    items = value if isinstance(value, list) else [value]
    if step.role not in (Role.MODEL, Role.COPY):
        return items[0] if len(items) == 1 else value
    return [message for item in items for message in _monocle_messages(parse_object(item))] or value


def _monocle_messages(item: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if call := _monocle_call(item):
        yield {"role": "assistant", "tool_calls": [call]}
    elif item.keys() == {"call_id", "output"}:
        yield {"role": "tool", "content": item["output"]}
    else:
        for role, body in item.items():
            blocks = body if isinstance(body, list) else []
            calls = [_monocle_call(parse_object(block)) for block in blocks]
            if calls and all(calls):
                yield {"role": "assistant", "tool_calls": calls}
            else:
                yield {"role": role, "content": body}


def _monocle_call(item: dict[str, Any]) -> dict[str, Any] | None:
    name = item.get("tool_name") or item.get("tool_function")
    return {"function": {"name": name, "arguments": item.get("tool_arguments")}} if name else None


def answer_of(step: Step) -> Payload:
    """The text of a model's answer, without the response object around it."""
    output = output_of(step)
    if step.from_shim or output.text is None:
        return output
    document = parse_json(output.text)
    if not isinstance(document, list | dict):
        return output
    found = (dig(document, *path) for path in _ANSWER_PATHS)
    return output._replace(
        text=next((each for each in found if each and isinstance(each, str)), None)
    )


def system_instructions_of(step: Step) -> Any:
    """The system prompt, if the emitter recorded it apart from the messages."""
    return step.span.attributes.get("gen_ai.system_instructions")


def hit_token_limit(step: Step) -> bool:
    attributes = step.span.attributes
    if attributes.keys().isdisjoint(_FINISH_REASON_KEYS):
        return False
    reasons = str([attributes.get(key) for key in _FINISH_REASON_KEYS]).lower()
    return any(limit in reasons for limit in _TOKEN_LIMIT_REASONS)
