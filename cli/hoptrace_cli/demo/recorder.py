"""Writes the spans that the shim would write, on a simulated clock, so that nothing sleeps."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from typing import Any

from hoptrace._protocol import semconv
from hoptrace_analysis.model.span import STATUS_ERROR, Kind, Span

_RESOURCE = {"service.name": "newsroom"}
_TICK_S = 0.0002


@dataclass(frozen=True, slots=True)
class Payload:
    """A message, state write or return value, with the span that its receiver links to."""

    span: Span
    channel: str
    text: str

    def link(self) -> dict[str, Any]:
        attributes = {
            semconv.LINK_CHANNEL: self.channel,
            semconv.LINK_SENDER: self.span.attributes[semconv.AGENT_NAME],
            semconv.LINK_SENT_NS: self.span.end_ns,
            semconv.LINK_SIZE: len(self.text.encode()),
        }
        ids = {"trace_id": self.span.trace_id, "span_id": self.span.span_id}
        return ids | {"attributes": attributes}


class Recorder:
    """Records one run. A span's duration is how far the clock, `now_ns`, advances inside it."""

    def __init__(self, random: Random, start_ns: int) -> None:
        self.spans: list[Span] = []
        self.now_ns = start_ns
        self._random = random
        self._trace_id = random.randbytes(16).hex()
        self._open_spans: list[Span] = []

    def wait(self, seconds: float) -> None:
        self.now_ns += round(seconds * 1e9)

    @contextmanager
    def span(
        self, name: str, attributes: Mapping[str, Any], kind: Kind = Kind.INTERNAL
    ) -> Iterator[Span]:
        self.wait(_TICK_S)
        parent = self._open_spans[-1] if self._open_spans else None
        inherited_keys = (semconv.THREAD, semconv.AGENT_NAME)
        inherited = (
            {k: v for k, v in parent.attributes.items() if k in inherited_keys} if parent else {}
        )
        span = Span(
            self._trace_id,
            self._random.randbytes(8).hex(),
            parent.span_id if parent else None,
            name,
            self.now_ns,
            0,
            kind,
            scope=semconv.SCOPE,
            attributes={semconv.THREAD: "main", **inherited, **attributes},
            resource=_RESOURCE,
        )
        self.spans.append(span)
        self._open_spans.append(span)
        try:
            yield span
        except Exception as error:
            span.attributes[semconv.ERROR_TYPE] = type(error).__name__
            span.status_code, span.status_message = STATUS_ERROR, f"{type(error).__name__}: {error}"
            raise
        finally:
            self.wait(_TICK_S)
            span.end_ns = self.now_ns
            self._open_spans.pop()

    @contextmanager
    def agent(
        self, name: str, version: str, arguments: object, thread: str = "main"
    ) -> Iterator[Span]:
        attributes = {
            semconv.OPERATION: "invoke_agent",
            semconv.AGENT_NAME: name,
            semconv.AGENT_VERSION: version,
            semconv.THREAD: thread,
            semconv.INPUT: _to_text(arguments),
        }
        with self.span(f"invoke_agent {name}", attributes) as span:
            yield span

    @contextmanager
    def tool(self, name: str, arguments: object, usd: float) -> Iterator[Span]:
        attributes = {semconv.OPERATION: "execute_tool", semconv.TOOL_NAME: name, semconv.COST: usd}
        with self.span(
            f"execute_tool {name}", attributes | {semconv.INPUT: _to_text(arguments)}
        ) as span:
            yield span

    def chat(
        self, model: str, prompt: object, answer: str, tokens: tuple[int, int, int], seconds: float
    ) -> Span:
        """Record a model call. `tokens` is (input, cached input, output)."""
        token_keys = (semconv.INPUT_TOKENS, semconv.CACHE_READ_TOKENS, semconv.OUTPUT_TOKENS)
        attributes = {
            semconv.OPERATION: "chat",
            semconv.REQUEST_MODEL: model,
            semconv.RESPONSE_MODEL: model,
            semconv.FINISH_REASONS: ["stop"],
            **dict(zip(token_keys, tokens, strict=True)),
            **_content_attributes(semconv.INPUT, prompt),
            **_content_attributes(semconv.OUTPUT, answer),
        }
        with self.span(f"chat {model}", attributes, Kind.CLIENT) as span:
            self.wait(seconds)
        return span

    def send(self, topic: str, to: str, payload: object) -> Payload:
        attributes = _messaging_attributes("send", topic) | _content_attributes(
            semconv.INPUT, payload
        )
        with self.span(
            f"send {topic}", attributes | {semconv.MESSAGE_TO: to}, Kind.PRODUCER
        ) as span:
            return Payload(span, "message", _to_text(payload))

    def receive(self, message: Payload) -> Any:
        topic = message.span.attributes[semconv.DESTINATION]
        with self.span(
            f"receive {topic}", _messaging_attributes("receive", topic), Kind.CLIENT
        ) as span:
            span.links.append(message.link())
        return json.loads(message.text)

    def write(self, key: str, text: str) -> Payload:
        attributes = _state_attributes("write", key) | {semconv.STATE_REPLACES: ""}
        with self.span(
            "write board", attributes | _content_attributes(semconv.INPUT, text)
        ) as span:
            return Payload(span, "state", text)

    def read(self, payload: Payload) -> str:
        attributes = _state_attributes("read", payload.span.attributes[semconv.STATE_KEY])
        with self.span(
            "read board", attributes | {semconv.STATE_VERSION: payload.span.span_id}
        ) as span:
            span.links.append(payload.link())
        return payload.text

    def score(self, name: str, value: float, comment: str | None, step: Span | None = None) -> None:
        attributes: dict[str, Any] = {semconv.SCORE_NAME: name, semconv.SCORE_VALUE: value}
        if comment:
            attributes[semconv.SCORE_EXPLANATION] = comment
        if step:
            attributes[semconv.SCORE_AGENT] = step.attributes[semconv.AGENT_NAME]
            attributes[semconv.SCORE_SPAN] = step.span_id
        with self.span(f"score {name}", attributes) as span:
            span.parent_span_id = self.spans[0].span_id


def _to_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _content_attributes(name: str, value: object) -> dict[str, Any]:
    data = (text := _to_text(value)).encode()
    digest = hashlib.sha256(data).hexdigest()[:16]
    return {name: text, name + semconv.SIZE: len(data), name + semconv.DIGEST: digest}


def _messaging_attributes(operation: str, topic: str) -> dict[str, Any]:
    return {
        semconv.MESSAGING_SYSTEM: "hoptrace",
        semconv.MESSAGING_OPERATION: operation,
        semconv.DESTINATION: topic,
    }


def _state_attributes(operation: str, key: str) -> dict[str, Any]:
    return {semconv.STATE_OPERATION: operation, semconv.STATE_NAME: "board", semconv.STATE_KEY: key}
