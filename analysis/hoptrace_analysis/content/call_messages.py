"""A model call's prompt and answer, as its own span recorded them.

The detectors read these. `chat` adds what a person needs: notes on gaps, and other spans' copies.
"""

from collections import defaultdict
from typing import Any

from hoptrace._protocol import semconv
from hoptrace_analysis.content import payloads
from hoptrace_analysis.content.message_formats import (
    ROLES,
    ChatMessage,
    Parser,
    Part,
    as_text,
    conversation,
    first_present,
    parts_in,
    speaker_of,
)
from hoptrace_analysis.model import Step
from hoptrace_analysis.model.attributes import parse_json, parse_object, unquoted

ADK_REQUEST = "gcp.vertex.agent.llm_request"
SYSTEM_ROLES = ("system", "developer")
_SYSTEM_PROMPT_KEYS = ("system", "instructions", "system_instruction")


def prompt(step: Step, parse: Parser = parse_json) -> list[ChatMessage]:
    """The messages sent to the model. Empty if they were not recorded or the format is unknown."""
    text, attributes = payloads.input_of(step).text, step.span.attributes
    document = parse(text or attributes.get(ADK_REQUEST))
    if not isinstance(document, list | dict):
        document = parse_object(attributes.get(ADK_REQUEST)) or text
    request = document if isinstance(document, dict) else {}
    chat = conversation(document, "user")
    if len(chat) < 2 or request.get("instructions") is not None:
        chat = max(chat, flattened_messages(attributes, semconv.INPUT), key=len)
    if chat and chat[0].role != "system":
        instructions = list(parts_in(_instructions(step, request)))
        if instructions and instructions != chat[0].parts:
            chat.insert(0, ChatMessage("system", instructions))
    return chat


def _instructions(step: Step, request: dict[str, Any]) -> Any:
    """The system prompt of an API that takes it apart from the messages, as the Responses API."""
    attributes = step.span.attributes
    in_request = first_present(request | parse_object(request.get("config")), _SYSTEM_PROMPT_KEYS)
    if found := payloads.system_instructions_of(step) or in_request:
        return found
    is_flattened = payloads.has_flattened_messages(attributes, semconv.INPUT)
    for pattern in payloads.FLATTENED_PREFIXES[semconv.INPUT] if is_flattened else ():
        if attributes.get((first := pattern.format(0)) + "role") == "system":
            fields = {
                k.removeprefix(first): v for k, v in attributes.items() if k.startswith(first)
            }
            return _flattened_message(fields).text
    if "mlflow.spanType" in attributes:  # It has an attribute for each of a request's fields.
        found = unquoted(attributes.get("instructions"))
        return None if found == "null" or str(found).startswith("<openai.") else found
    parameters = attributes.get("llm.invocation_parameters")
    return first_present(parse_object(parameters), _SYSTEM_PROMPT_KEYS)


def answer(
    step: Step, recorded: str | None = None, parse: Parser = parse_json
) -> list[ChatMessage]:
    """`recorded` is the step's output, if the caller has it already."""
    attributes = step.span.attributes
    text = (
        recorded or payloads.output_of(step).text or attributes.get("gcp.vertex.agent.llm_response")
    )
    chat = conversation(text, "assistant", parse)
    # Plain text may be the emitter's rendering of the answer, without its tool calls.
    if chat and isinstance(text, str) and text.startswith(("{", "[")):
        return chat
    flattened = flattened_messages(attributes, semconv.OUTPUT)
    return flattened if any(message.parts for message in flattened) else chat


def flattened_messages(attributes: dict[str, Any], side: str) -> list[ChatMessage]:
    """Read messages that have an attribute for each of their fields."""
    has_first = payloads.has_flattened_messages(attributes, side)
    return list(numbered_messages(attributes, side).values()) if has_first else []


def numbered_messages(attributes: dict[str, Any], side: str) -> dict[int, ChatMessage]:
    """The flattened messages by their numbers. A limit on attributes may have dropped some."""
    for pattern in payloads.FLATTENED_PREFIXES[side]:
        start, end = pattern.split("{}")
        fields: dict[int, dict[str, Any]] = defaultdict(dict)
        for key, value in attributes.items():
            if key.startswith(start):
                index, _, name = key.removeprefix(start).partition(end)
                if index.isdecimal() and len(index) < 10:
                    fields[int(index)][name] = value
        if any("role" in message for message in fields.values()):
            return {index: _flattened_message(fields[index]) for index in sorted(fields)}
    return {}


def _flattened_message(fields: dict[str, Any]) -> ChatMessage:
    parts: list[Part] = []
    for name, value in fields.items():
        if name.startswith("content") and name.endswith(("content", ".text")):
            parts += parts_in(value)
        elif name.startswith("content") and "image" in name:
            parts.append(Part("text", as_text(value), "data"))
        elif name.startswith("tool_calls.") and name.endswith(".name"):
            arguments = fields.get(name.removesuffix("name") + "arguments")
            parts.append(Part("call", as_text(arguments), as_text(value)))
    role = str(fields.get("role", "unknown"))
    return ChatMessage(ROLES.get(role, role), parts, speaker_of(fields))
