"""A prompt or a model's answer as chat, for a person to read: decoded, and with its gaps marked."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from hoptrace._protocol import message_gap, semconv
from hoptrace_analysis.content import call_messages, decoding, message_formats, payloads, reprs
from hoptrace_analysis.content.message_formats import GAP_ROLE, ChatMessage, Part, as_text
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import dig, parse_json

__all__ = [
    "GAP_ROLE",
    "ChatMessage",
    "Part",
    "answer",
    "count_repeated",
    "count_sent",
    "messages",
    "parse_prompt",
    "prompt",
    "reporters",
    "to_json",
]

_ROLES = (*call_messages.SYSTEM_ROLES, "user", "assistant", "tool", *message_formats.ROLES)
_ALL_ROLES = (*_ROLES, "function", "tool-call", "unknown", GAP_ROLE, message_gap.ROLE)
_FIELDS = {"role", "name", "content", "parts", "tool_calls", "tool_call_id", "meta", "refusal"}
_ITEM_TYPES = ("function_call", "function_call_output", "tool_call")
_LITELLM_KEY = re.compile(r"llm\.\w+\.(messages|system|choices|content|input|output)")
# With one of these, the provider adds messages that it has kept to those in the request.
_STORED_HISTORY = re.compile(
    r'"(?:previous_response_id|conversation|cached_?[cC]ontent)": ?["{]\W?\w'
)
_HISTORY_KEYS = ("previous_response_id", "gen_ai.request.previous_response_id")
_PART_FIELDS = {"call": ("tool_call", "arguments"), "result": ("tool_call_response", "response")}


def prompt(step: Step) -> list[ChatMessage]:
    """The messages sent to the model. Empty if they were not recorded or the format is unknown."""
    for source in reporters(step):
        if found := _prompt_of(source):
            return _with_gaps(source, _readable(found))
    return []


def answer(step: Step) -> list[ChatMessage]:
    for source in reporters(step):
        recorded = payloads.output_of(source).text or _litellm(
            source, "choices", "content", "output"
        )
        found = call_messages.answer(source, recorded, _parse_response)
        if any(message.parts for message in found):
            return _readable(found + _vercel_calls(source, found))
    # Mastra records the answer on the step around the call.
    around = step.parent.span.attributes if step.parent else {}
    recorded = around.get("mastra.model_step.output")
    return _readable(message_formats.conversation(recorded, "assistant", _parse_response))


def reporters(call: Step) -> list[Step]:
    """The call's span, and then the spans around and in it that report the same call."""
    nested = [child for child in call.children if child.role is Role.COPY]
    parent = call.parent
    if parent and (parent.role is Role.COPY or call_messages.ADK_REQUEST in parent.span.attributes):
        is_only_call = sum(child.role is Role.MODEL for child in parent.children) == 1
        nested += [parent] if is_only_call and call.role is Role.MODEL else []
    return [call, *nested]


def messages(value: object) -> list[ChatMessage]:
    """Read a message or a list of messages, as in a graph's state. Anything else gives []."""
    items: list[Any] = value if isinstance(value, list) else [value]
    if len(items) == 1 and isinstance(items[0], list):  # LangChain's batch of one prompt.
        items = items[0]
    if not items or not all(isinstance(item, dict) for item in items):
        return []
    items = [
        item if _is_message(item) or not _may_be_encoded(item) else decoding.decode(item)
        for item in items
    ]
    # A lone object with more fields is the program's own, and would lose them.
    if not all(map(_is_message, items)) or (isinstance(value, dict) and items[0].keys() - _FIELDS):
        return []
    return _readable(message_formats.conversation(items, "user"))


def parse_prompt(text: str) -> list[ChatMessage]:
    return _readable(message_formats.conversation(text, "user", decoding.parse))


def to_json(conversation: Iterable[ChatMessage]) -> str:
    """Write messages in a form that `messages` reads back. Parts are as OpenTelemetry has them."""

    def fields(part: Part) -> dict[str, str | None]:
        kind, key = _PART_FIELDS.get(part.kind, ("text", "content"))
        return {"type": kind, key: part.text} | ({} if kind == "text" else {"name": part.name})

    def body(parts: list[Part]) -> dict[str, Any]:
        is_prose = len(parts) == 1 and parts[0].kind == "text" and parts[0].text[:1] != "["
        return {"content": parts[0].text} if is_prose else {"parts": list(map(fields, parts))}

    return as_text(
        [
            {"role": role} | body(parts) | ({"name": name} if name else {})
            for role, parts, name in conversation
        ]
    )


def count_sent(conversation: Iterable[ChatMessage]) -> int:
    """How many messages a conversation had, with those that the shim left out."""
    return sum(message.left_out or message.role != GAP_ROLE for message in conversation)


def count_repeated(earlier: Sequence[ChatMessage], later: Sequence[ChatMessage]) -> int:
    """How many of a prompt's first messages an earlier prompt had too."""
    pairs = enumerate(zip(earlier, later, strict=False))
    same = next((n for n, (old, new) in pairs if old != new), min(len(earlier), len(later)))
    # The shim leaves out more of each longer prompt, which moves the messages after the gap.
    if earlier and same < len(later) and later[same].left_out and earlier[-1] in later[same:]:
        return later.index(earlier[-1], same) + 1
    return same


def _is_message(item: dict[str, Any]) -> bool:
    has_body = not item.keys().isdisjoint(("content", "parts", "tool_calls"))
    return (item.get("role") in _ALL_ROLES and has_body) or item.get("type") in _ITEM_TYPES


def _may_be_encoded(item: dict[str, Any]) -> bool:
    return "type" in item or "role" in item


def _prompt_of(step: Step) -> list[ChatMessage]:
    found = call_messages.prompt(step, _parse_request)
    numbered = call_messages.numbered_messages(step.span.attributes, semconv.INPUT)
    if len(numbered) > len(found) or (len(numbered) == len(found) <= max(numbered, default=-1)):
        return list(_with_missing_numbers(numbered))
    if found or not (recorded := _litellm(step, "messages", "input")):
        return found
    system = list(message_formats.parts_in(_parse_or_keep(_litellm(step, "system"))))
    return [ChatMessage("system", system)] * bool(system) + parse_prompt(recorded)


def _with_missing_numbers(numbered: dict[int, ChatMessage]) -> Iterator[ChatMessage]:
    expected = 0
    for number, message in numbered.items():
        if number > expected:
            yield _gap(f"The span lacks {number - expected:,} of the prompt's messages here.")
        yield message
        expected = number + 1


def _litellm(step: Step, *fields: str) -> str | None:
    """LiteLLM copies the fields of a provider's request and response, as reprs."""
    matches = ((_LITELLM_KEY.fullmatch(key), value) for key, value in step.span.attributes.items())
    return next((str(value) for match, value in matches if match and match[1] in fields), None)


def _vercel_calls(step: Step, found: list[ChatMessage]) -> list[ChatMessage]:
    """Vercel records an answer's text and its calls apart."""
    has_calls = any(part.kind == "call" for message in found for part in message.parts)
    recorded = None if has_calls else step.span.attributes.get("ai.response.toolCalls")
    return message_formats.conversation(recorded, "assistant")


def _parse_or_keep(recorded: Any) -> Any:
    value = decoding.parse(recorded)
    return recorded if value is None else value


def _parse_request(recorded: Any) -> Any:
    value = decoding.parse(recorded)
    if value is None and _is_cut(recorded):
        value = decoding.decode(reprs.parse_start(recorded)[0])
    return value["prompt"] if dig(value, "prompt", "type") == "Request" else value  # DSPy.


def _parse_response(recorded: Any) -> Any:
    value = _parse_request(recorded)
    if isinstance(value, str):
        return {"role": "assistant", "content": value}
    if isinstance(value, dict) and (value.get("type") == "Response" or "toolCalls" in value):
        calls = value.get("toolCalls") or value.get("tool_calls")
        return {"role": "assistant", "content": value.get("text"), "tool_calls": calls}
    if dig(value, 0, "type") in ("text", "tool_use", "thinking"):  # Anthropic's blocks.
        return {"role": "assistant", "content": value}
    return value


def _is_cut(recorded: Any) -> bool:
    """Whether it is JSON without its end, which a limit on an attribute's length leaves."""
    is_json = isinstance(recorded, str) and recorded.startswith(('{"', '[{"'))
    return is_json and parse_json(recorded) is None and reprs.parse_start(recorded)[1]


def _gap(note: str) -> ChatMessage:
    return ChatMessage(GAP_ROLE, [Part("text", note)])


def _with_gaps(step: Step, found: list[ChatMessage]) -> list[ChatMessage]:
    recorded = payloads.input_of(step)
    marked: list[ChatMessage] = []
    has_history = _has_stored_history(step, recorded.text)
    for message in found:
        is_first = all(each.role in call_messages.SYSTEM_ROLES for each in marked[-1:])
        if has_history and message.role not in call_messages.SYSTEM_ROLES:
            marked.append(_gap("The provider added earlier messages here, which it had kept."))
            has_history = False
        elif _is_result(message) and (is_first or marked[-1].role == "user"):
            marked.append(_gap("The span lacks the message that asked for this result."))
        marked.append(message)
    is_marked = any(message.left_out for message in found)
    if (recorded.is_truncated and not is_marked) or _is_cut(recorded.text):
        marked.append(_gap("The prompt was too long to record whole, so part of it is cut."))
    return marked


def _is_result(message: ChatMessage) -> bool:
    return message.role == "tool" and all(part.kind != "call" for part in message.parts)


def _has_stored_history(step: Step, recorded: str | None) -> bool:
    attributes = step.span.attributes
    if any(str(attributes.get(key)).strip('"').startswith("resp") for key in _HISTORY_KEYS):
        return True
    request = recorded if recorded and recorded.startswith("{") else ""
    return bool(_STORED_HISTORY.search(f"{attributes.get('llm.invocation_parameters')}{request}"))


def _readable(conversation: Iterable[ChatMessage]) -> list[ChatMessage]:
    return [message._replace(parts=_readable_parts(message)) for message in conversation]


def _readable_parts(message: ChatMessage) -> list[Part]:
    parts = []
    for kind, text, name in message.parts:
        is_result = message.role == "tool" and kind == "text"
        is_prose = kind == "text" and not is_result and not text.startswith(("{", "["))
        text = text if is_prose else decoding.decoded_part(text)
        parts.append(Part("result", text, "") if is_result else Part(kind, text, name))
    return parts
