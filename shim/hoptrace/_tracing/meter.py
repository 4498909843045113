"""Adds up what a run's model and tool calls cost, as their spans end."""

import functools
import os
import threading
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from hoptrace import _settings
from hoptrace._guard import Guard, warn_once
from hoptrace._pricing import conventions
from hoptrace._pricing.custom_prices import FILE, NO_CUSTOM_PRICES, CustomPrices
from hoptrace._pricing.usage import ModelRequest
from hoptrace._protocol import control_flow, semconv
from hoptrace._protocol.attribute_values import count, number, response_id_in, text

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

_ANTHROPIC_SCOPE = "openinference.instrumentation.anthropic"
_CLIENT_SCOPES = ("openinference.instrumentation.openai", _ANTHROPIC_SCOPE)
# Calls are priced only when a total is needed, since loading the price list takes a second.
_MAX_PENDING = 10_000
_MAX_RESPONSE_IDS = 1024
_NO_AGENT = "(none)"
_lock = threading.RLock()


@dataclass(slots=True)
class _Call:
    agent: str
    at_ns: int
    is_block: bool  # It is a `hoptrace.llm` block, which may wrap a client's span of the same call.
    parent_id: int | None = None
    is_counted: bool = False  # That inner span has been counted.
    request: ModelRequest | None = None  # None for a tool, and for a call that is still open.
    tool: str | None = None
    tool_usd: float | None = None


class Meter:
    """The spending of one run in this process, including that of the runs nested in it."""

    def __init__(self, max_usd: float | None, outer: "Meter | None") -> None:
        self.max_usd = max_usd
        self.outer = outer
        self.usd_by_agent: dict[str, float] = defaultdict(float)
        self.priced_calls = 0
        self.unpriced_calls = 0
        self._pending: list[_Call] = []
        self._open: dict[int, _Call] = {}
        # The emitter of each recent response, so that a second record of it is not counted.
        self._emitters: dict[tuple[object, ...], str] = {}
        self._last_call_end_ns = 0

    def with_outer(self) -> "list[Meter]":
        meters = [self]
        while meters[-1].outer is not None:
            meters.append(meters[-1].outer)
        return meters

    def known_usd(self) -> float:
        """Price the pending calls, and return the sum of all known costs."""
        with _lock:
            if self._pending:
                prices = _custom_prices()
                while self._pending:
                    self._price(self._pending.pop(), prices)
            return round(float(sum(self.usd_by_agent.values())), 12)

    def on_start(self, span: Any, agent: str | None) -> None:
        scope = span.instrumentation_scope.name
        operation = span.attributes.get(semconv.OPERATION) if scope == semconv.SCOPE else None
        if operation in ("chat", "execute_tool") or scope in _CLIENT_SCOPES:
            call = _Call(agent or _NO_AGENT, span.start_time, is_block=operation == "chat")
            call.parent_id = span.parent.span_id if span.parent else None
            if operation == "execute_tool":
                call.tool = text(span.attributes, semconv.TOOL_NAME)
            self._open[span.context.span_id] = call

    def on_end(self, span: "ReadableSpan") -> None:
        assert span.context is not None and span.instrumentation_scope is not None
        attributes, scope = span.attributes or {}, span.instrumentation_scope.name
        call = self._open.pop(span.context.span_id, None)
        if call is None:
            if scope != semconv.SCOPE:
                self._note_unmetered(span)
        elif call.tool is not None:
            call.tool_usd = number(attributes.get(semconv.COST))
            self._add(call)
        else:
            call.request = _read_request(span, scope)
            self._last_call_end_ns = span.end_time or 0
            if self._is_new_call(span, call, call.request):
                self._add(call)

    def _is_new_call(self, span: "ReadableSpan", call: _Call, request: ModelRequest) -> bool:
        """Whether the span is a billed call that no other span has reported."""
        has_tokens = any(request.usage[:2])
        is_refused = (span.attributes or {}).get(semconv.STOP_REASON) == control_flow.BUDGET
        if call.is_counted or (not has_tokens and (is_refused or not span.status.is_ok)):
            return False
        block = self._open.get(span.parent.span_id) if span.parent else None
        if block is not None and block.is_block and not call.is_block:
            if not has_tokens:
                return False  # The block around it may yet record the usage.
            block.is_counted = True
        if request.response_id is None:
            return True
        key = request.response_id, request.usage.output
        with _lock:
            if self._emitters.pop(key, request.emitter) != request.emitter:
                return False
            self._emitters[key] = request.emitter
            if len(self._emitters) > _MAX_RESPONSE_IDS:
                del self._emitters[next(iter(self._emitters))]
        return True

    def _note_unmetered(self, span: "ReadableSpan") -> None:
        """Count another library's model call as unpriced, unless it repeats one that is seen."""
        attributes = span.attributes or {}
        is_model = attributes.get(semconv.OPENINFERENCE_KIND) == "LLM" or (
            semconv.REQUEST_MODEL in attributes and not attributes.get(semconv.AGENT_NAME)
        )
        has_usage = count(attributes, "llm.token_count.prompt", *conventions.INPUT_TOKENS)
        if not (is_model and has_usage):
            return
        # A client's own span of a call is the child or the sibling of the instrumentor's.
        parent_id = span.parent.span_id if span.parent else None
        is_copy = any(
            call.tool is None and parent_id in (span_id, call.parent_id)
            for span_id, call in self._open.copy().items()
        )
        if not is_copy and self._last_call_end_ns < (span.start_time or 0):
            self._last_call_end_ns = span.end_time or 0
            for meter in self.with_outer():
                meter._count_unpriced(f"{span.name!r}, whose client hoptrace does not instrument")

    def _add(self, call: _Call) -> None:
        for meter in self.with_outer():
            meter._pending.append(call)
            if meter.max_usd is not None or len(meter._pending) > _MAX_PENDING:
                meter.known_usd()

    def _price(self, call: _Call, prices: CustomPrices) -> None:
        from hoptrace._pricing import calculator  # Imported late to keep `import hoptrace` fast.

        if call.request is None:
            usd = calculator.price_tool_call(prices, call.tool, call.tool_usd).usd
        else:
            usd = calculator.price_model_call(prices, call.request, call.at_ns).usd
        if usd is not None:
            self.usd_by_agent[call.agent] += usd
            self.priced_calls += 1
        elif request := call.request:
            lacks = "token counts" if None in request.usage[:2] else "known price"
            model = request.response_model or request.request_model or "a model"
            self._count_unpriced(f"a call to {model}, which has no {lacks}")

    def _count_unpriced(self, what: str) -> None:
        with _lock:
            self.unpriced_calls += 1
        if self.max_usd is not None:
            warn_once(f"cap {what}", f"max_cost_usd cannot count {what}")


def _read_request(span: "ReadableSpan", scope: str) -> ModelRequest:
    attributes = span.attributes or {}
    if scope == semconv.SCOPE:
        request = conventions.read_genai(attributes, scope)
    else:
        request = conventions.read_openinference(attributes, scope)
        request.response_id = response_id_in(attributes.get("output.value"))
    if scope == _ANTHROPIC_SCOPE:
        is_ok = span.status.status_code is trace.StatusCode.OK
        request.usage = conventions.without_placeholder_output(request.usage, attributes, is_ok)
    request.usage = request.usage.with_cache_included()
    return request


def _custom_prices() -> CustomPrices:
    path = _settings.store_path(_settings.current.store) / FILE
    with Guard(f"use {FILE}, so run.cost_usd has only the listed prices"):
        if path.is_file():
            return _parse_prices(path, path.read_bytes())
    return NO_CUSTOM_PRICES


@functools.lru_cache(maxsize=1)
def _parse_prices(path: Path, content: bytes) -> CustomPrices:
    from hoptrace._pricing import price_file

    return price_file.read(price_file.decode_text(content, str(path)), str(path))


def _reset_lock_after_fork() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_lock_after_fork)
