"""Turns a transcript's turn into spans in OpenTelemetry's conventions, with ids that never vary."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import orjson

from hoptrace._capture.redact import redact
from hoptrace._capture.shorten import cut_middle, cut_strings
from hoptrace._protocol import semconv
from hoptrace_analysis.model.span import STATUS_ERROR, Kind, Span
from hoptrace_collector.importers.transcripts.model import Call, Place, Program, Tool, Turn

MAX_TEXT_CHARS = 32_000
_MAX_ERROR_CHARS = 500
_MAX_REQUEST_CHARS = 1000  # The tool's own span has its arguments in full.


class SpanWriter:
    def __init__(self, program: Program, has_content: bool) -> None:
        self._program, self._has_content = program, has_content
        self._resource = {"service.name": program.id}

    def spans(self, turn: Turn, place: Place) -> Iterator[Span]:
        trace_id = self._id(place.run, "run", length=32)
        turn_span = self._turn_span(trace_id, turn, place)
        if place.sent is not None:
            yield self._connect(turn_span, turn, place, place.sent)
        yield turn_span
        for call in turn.calls:
            yield self._call_span(turn_span, turn, call)
            yield from (self._tool_span(turn_span, turn, tool) for tool in call.tools)

    def _turn_span(self, trace_id: str, turn: Turn, place: Place) -> Span:
        attributes = {semconv.OPERATION: "invoke_agent", semconv.AGENT_NAME: place.agent}
        attributes |= turn.attributes
        if place.parent is None:
            tags = turn.tags | {"trigger": turn.trigger}
            attributes |= {semconv.TAG_PREFIX + name: value for name, value in tags.items()}
            attributes |= {"gen_ai.conversation.id": turn.session} if turn.session else {}
        answer = next((call.texts for call in reversed(turn.calls) if call.texts), [])
        if asked := place.message or turn.input:
            attributes |= self._messages("input", "user", [asked], [])
        if answer and not turn.is_open:
            attributes |= self._messages("output", "assistant", answer[-1:], [])
        parent = place.parent and self._id(place.parent)
        ids = trace_id, self._id(turn.id), parent
        times = turn.start, 0 if turn.is_open else turn.end
        return self._span(*ids, f"invoke_agent {place.agent}", *times, attributes, turn.error)

    def _connect(self, turn_span: Span, turn: Turn, place: Place, sent: int) -> Span:
        """Return the span of the message that started the turn, and attach the turn to it."""
        parent = (
            self._id(str(place.parent), place.tool or "")
            if place.tool
            else turn_span.parent_span_id
        )
        message = place.message or turn.input or ""
        attributes: dict[str, Any] = {
            semconv.MESSAGING_OPERATION: "send",
            semconv.DESTINATION: place.agent,
            semconv.MESSAGE_SIZE: len(message.encode()),
        } | self._content("input.value", message)
        ids = turn_span.trace_id, self._id(turn.id, "send"), parent
        send = self._span(*ids, f"send {place.agent}", sent, sent, attributes)
        send.kind = Kind.PRODUCER
        # Work that its sender waits for is inside the sender's tool call. Other work is not.
        turn_span.parent_span_id = parent if place.is_awaited else send.span_id
        turn_span.links = [{"trace_id": send.trace_id, "span_id": send.span_id, "attributes": {}}]
        return send

    def _call_span(self, parent: Span, turn: Turn, call: Call) -> Span:
        usage_objects = {"usage": call.raw_usage}  # A summary has each under its own name.
        labels = {
            semconv.OPERATION: "chat",
            semconv.PROVIDER: call.provider,
            semconv.REQUEST_MODEL: call.model,
            "gen_ai.response.id": call.response_id,
            semconv.FINISH_REASONS: call.finish_reason and [call.finish_reason],
            semconv.RESPONSE_SUMMARY: call.raw_usage and _json({"usage": usage_objects}),
        }
        attributes: dict[str, Any] = {key: value for key, value in labels.items() if value}
        attributes |= {f"gen_ai.usage.{name}": count for name, count in call.usage.items()}
        if call.texts or call.tools:
            attributes |= self._messages("output", "assistant", call.texts, call.tools)
        ids = parent.trace_id, self._id(turn.id, "call", call.id), parent.span_id
        return self._span(*ids, f"chat {call.model}", call.start, call.end, attributes)

    def _tool_span(self, parent: Span, turn: Turn, tool: Tool) -> Span:
        attributes = {
            semconv.OPERATION: "execute_tool",
            semconv.TOOL_NAME: tool.name,
            "gen_ai.tool.call.id": tool.id,
        }
        attributes |= self._content("gen_ai.tool.call.arguments", tool.arguments)
        attributes |= self._content("gen_ai.tool.call.result", tool.result)
        end = tool.end or (0 if turn.is_open else max(turn.end, tool.start))
        ids = parent.trace_id, self._id(turn.id, tool.id), parent.span_id
        return self._span(
            *ids, f"execute_tool {tool.name}", tool.start, end, attributes, tool.error
        )

    def _span(
        self,
        trace_id: str,
        span_id: str,
        parent: str | None,
        name: str,
        start: int,
        end: int,
        attributes: dict[str, Any],
        error: str | None = None,
    ) -> Span:
        span = Span(trace_id, span_id, parent, name, start, end, attributes=attributes)
        span.scope, span.resource = f"hoptrace.import.{self._program.id}", self._resource
        if error is not None:
            span.status_code = STATUS_ERROR
            span.status_message = (
                _masked(error, _MAX_ERROR_CHARS) if self._has_content else "failed"
            )
        return span

    def _messages(
        self, side: str, role: str, texts: list[str], tools: list[Tool]
    ) -> dict[str, str]:
        if not self._has_content:
            return {}
        parts = [{"type": "text", "content": _masked(text)} for text in texts]
        parts += (
            {"type": "tool_call", "id": t.id, "name": t.name}
            | {"arguments": _masked(t.arguments, _MAX_REQUEST_CHARS)}
            for t in tools
        )
        return {f"gen_ai.{side}.messages": _json([{"role": role, "parts": parts}])}

    def _content(self, key: str, value: object) -> dict[str, str]:
        return {key: _masked(value)} if self._has_content and value is not None else {}

    def _id(self, *names: str, length: int = 16) -> str:
        return sha256("\n".join([self._program.id, *names]).encode()).hexdigest()[:length]


def _masked(value: object, limit: int = MAX_TEXT_CHARS) -> str:
    """Mask secrets before cutting, which might otherwise leave half of one unrecognised."""
    if isinstance(value, str):
        return cut_middle(redact(value), limit)
    text = redact(_json(value))
    if len(text) <= limit:
        return text
    try:
        return _json(cut_strings(orjson.loads(text), limit))
    except orjson.JSONDecodeError:
        return cut_middle(text, limit)


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
