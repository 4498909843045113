"""Writes the spans that the shim would have, on a clock of its own, so that weeks take a moment."""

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
class Parcel:
    """A message, a write or a result, as its taker links to it."""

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
    """One run. A block lasts as long as the clock, `now_ns`, is moved on within it."""

    def __init__(self, random: Random, start_ns: int) -> None:
        self.spans: list[Span] = []
        self.now_ns = start_ns
        self._random = random
        self._trace_id = random.randbytes(16).hex()
        self._open: list[Span] = []

    def wait(self, seconds: float) -> None:
        self.now_ns += round(seconds * 1e9)

    @contextmanager
    def span(
        self, name: str, attributes: Mapping[str, Any], kind: Kind = Kind.INTERNAL
    ) -> Iterator[Span]:
        self.wait(_TICK_S)
        parent = self._open[-1] if self._open else None
        passed_down = (semconv.LANE, semconv.AGENT_NAME)
        inherited = (
            {k: v for k, v in parent.attributes.items() if k in passed_down} if parent else {}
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
            attributes={semconv.LANE: "main", **inherited, **attributes},
            resource=_RESOURCE,
        )
        self.spans.append(span)
        self._open.append(span)
        try:
            yield span
        except Exception as error:
            span.attributes[semconv.ERROR_TYPE] = type(error).__name__
            span.status_code, span.status_message = STATUS_ERROR, f"{type(error).__name__}: {error}"
            raise
        finally:
            self.wait(_TICK_S)
            span.end_ns = self.now_ns
            self._open.pop()

    @contextmanager
    def agent(self, name: str, version: str, given: object, lane: str = "main") -> Iterator[Span]:
        attributes = {
            semconv.OPERATION: "invoke_agent",
            semconv.AGENT_NAME: name,
            semconv.AGENT_VERSION: version,
            semconv.LANE: lane,
            semconv.INPUT: _text(given),
        }
        with self.span(f"invoke_agent {name}", attributes) as span:
            yield span

    @contextmanager
    def tool(self, name: str, arguments: object, usd: float) -> Iterator[Span]:
        attributes = {semconv.OPERATION: "execute_tool", semconv.TOOL_NAME: name, semconv.COST: usd}
        with self.span(
            f"execute_tool {name}", attributes | {semconv.INPUT: _text(arguments)}
        ) as span:
            yield span

    def chat(
        self, model: str, prompt: object, answer: str, tokens: tuple[int, int, int], seconds: float
    ) -> Span:
        """The tokens are those of the input, of its cached part, and of the output."""
        counts = (semconv.INPUT_TOKENS, semconv.CACHE_READ_TOKENS, semconv.OUTPUT_TOKENS)
        attributes = {
            semconv.OPERATION: "chat",
            semconv.REQUEST_MODEL: model,
            semconv.RESPONSE_MODEL: model,
            semconv.FINISH_REASONS: ["stop"],
            **dict(zip(counts, tokens, strict=True)),
            **_captured(semconv.INPUT, prompt),
            **_captured(semconv.OUTPUT, answer),
        }
        with self.span(f"chat {model}", attributes, Kind.CLIENT) as span:
            self.wait(seconds)
        return span

    def send(self, topic: str, to: str, payload: object) -> Parcel:
        attributes = _messaging("send", topic) | _captured(semconv.INPUT, payload)
        with self.span(
            f"send {topic}", attributes | {semconv.MESSAGE_TO: to}, Kind.PRODUCER
        ) as span:
            return Parcel(span, "message", _text(payload))

    def receive(self, message: Parcel) -> Any:
        topic = message.span.attributes[semconv.DESTINATION]
        with self.span(f"receive {topic}", _messaging("receive", topic), Kind.CLIENT) as span:
            span.links.append(message.link())
        return json.loads(message.text)

    def write(self, key: str, text: str) -> Parcel:
        attributes = _state("write", key) | {semconv.STATE_REPLACES: ""}
        with self.span("write board", attributes | _captured(semconv.INPUT, text)) as span:
            return Parcel(span, "state", text)

    def read(self, written: Parcel) -> str:
        attributes = _state("read", written.span.attributes[semconv.STATE_KEY])
        with self.span(
            "read board", attributes | {semconv.STATE_VERSION: written.span.span_id}
        ) as span:
            span.links.append(written.link())
        return written.text

    def score(self, name: str, value: float, comment: str | None, step: Span | None = None) -> None:
        attributes: dict[str, Any] = {semconv.SCORE_NAME: name, semconv.SCORE_VALUE: value}
        if comment:
            attributes[semconv.SCORE_EXPLANATION] = comment
        if step:
            attributes[semconv.SCORE_AGENT] = step.attributes[semconv.AGENT_NAME]
            attributes[semconv.SCORE_SPAN] = step.span_id
        with self.span(f"score {name}", attributes) as span:
            span.parent_span_id = self.spans[0].span_id


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _captured(name: str, value: object) -> dict[str, Any]:
    data = (text := _text(value)).encode()
    digest = hashlib.sha256(data).hexdigest()[:16]
    return {name: text, name + semconv.SIZE: len(data), name + semconv.DIGEST: digest}


def _messaging(operation: str, topic: str) -> dict[str, Any]:
    return {
        semconv.MESSAGING_SYSTEM: "hoptrace",
        semconv.MESSAGING_OPERATION: operation,
        semconv.DESTINATION: topic,
    }


def _state(operation: str, key: str) -> dict[str, Any]:
    return {semconv.STATE_OPERATION: operation, semconv.STATE_NAME: "board", semconv.STATE_KEY: key}
