"""Finds what a step's own span lacks in the spans that come before and after it.

A tool's span may have only its call's id. The arguments are then in the model's answer, and the
result in the next prompt, or in a message of the framework's runtime.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Any

from hoptrace_analysis.content import call_messages, decoding, payloads, step_values
from hoptrace_analysis.content.message_formats import as_text, first_present, parts_in
from hoptrace_analysis.model import Role, Run, Step, Turn
from hoptrace_analysis.model.attributes import dig, parse_json, parse_object, text

_CALL_ID_KEYS = ("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id")
_ID_FIELDS = ("id", "call_id", "tool_call_id", "tool_use_id", "toolUseId", "toolCallId")
_ARGUMENT_FIELDS = ("arguments", "args", "input")
_RESULT_FIELDS = ("response", "result", "output", "content")
_MAX_NEIGHBOURS = 50
_MAX_DEPTH = 10


class Copies:
    def __init__(self, run: Run) -> None:
        self._calls = [call.step for call in run.calls if call.request]
        runtime = (
            s for s in run.steps if s.role is Role.RUNTIME and "message" in s.span.attributes
        )
        self._runtime = sorted(runtime, key=_start)

    def arguments(self, step: Step) -> str | None:
        """What a step was given, from its own span if that has it."""
        own, call_id = step_values.given(step), _call_id(step)
        if own is not None or call_id is None:
            return own
        index = bisect_left(self._calls, step.start + 1, key=_start)
        earlier = reversed(self._calls[max(index - _MAX_NEIGHBOURS, 0) : index])
        answers = (payloads.output_of(call).text for call in earlier if call.turn is step.turn)
        return _find(answers, call_id, _arguments_in)

    def result(self, step: Step) -> str | None:
        """What a step returned, from its own span if that has it."""
        own, call_id = step_values.returned(step), _call_id(step)
        if own is not None or call_id is None:
            return own
        messages = (str(each.span.attributes["message"]) for each in self._after(step.start))
        found = _find(messages, call_id, _result_in)
        if found is None and (call := self.next_call(step)):
            prompt = payloads.input_of(call).text
            found = _find(
                iter([prompt or call.span.attributes.get(call_messages.ADK_REQUEST)]),
                call_id,
                _result_in,
            )
        return found

    def next_call(self, tool: Step) -> Step | None:
        """The model call whose prompt has the tool's result."""
        index = bisect_left(self._calls, tool.end, key=_start)
        later = self._calls[index : index + _MAX_NEIGHBOURS]
        return next((call for call in later if call.turn.agent == tool.turn.agent), None)

    def response(self, turn: Turn) -> str | None:
        """What an AutoGen agent returned, which its runtime publishes to the team."""
        for step in self._after(turn.end) if turn.failure is None else ():
            published = parse_object(step.span.attributes["message"])
            message = dig(published, "response", "chat_message")
            if dig(message, "source") == turn.agent:
                return decoding.decoded_text(as_text(message.get("content")))
        return None

    def _after(self, at_ns: int) -> list[Step]:
        index = bisect_left(self._runtime, at_ns, key=_start)
        return self._runtime[index : index + _MAX_NEIGHBOURS]


def _start(step: Step) -> int:
    return step.start


def _call_id(step: Step) -> str | None:
    return text(step.span.attributes, *_CALL_ID_KEYS) if step.role is Role.TOOL else None


def _find(
    documents: Iterator[str | None], call_id: str, read: Callable[[dict[str, Any]], str | None]
) -> str | None:
    for document in documents:
        if isinstance(document, str) and call_id in document:
            found = [read(each) for each in _with_id(parse_json(document), call_id, 0)]
            # Some providers use an id again in each answer, so the last one counts.
            if texts := [each for each in found if each is not None]:
                return decoding.decoded_text(texts[-1])
    return None


def _with_id(value: Any, call_id: str, depth: int) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and any(value.get(key) == call_id for key in _ID_FIELDS):
        yield value
    elif isinstance(value, dict | list) and depth < _MAX_DEPTH:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _with_id(item, call_id, depth + 1)


def _arguments_in(call: dict[str, Any]) -> str | None:
    arguments = first_present(parse_object(call.get("function")) or call, _ARGUMENT_FIELDS)
    return None if arguments is None else as_text(arguments)


def _result_in(result: dict[str, Any]) -> str | None:
    body = first_present(result, _RESULT_FIELDS)
    if isinstance(body, list):
        return "\n".join(part.text for part in parts_in(body))
    return None if body is None else as_text(body)
