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
from hoptrace._protocol.attribute_values import count, number, text

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

_CLIENTS = ("openai", "anthropic", "litellm", "google_genai", "bedrock")
CLIENT_SCOPES = (
    *(f"openinference.instrumentation.{client}" for client in _CLIENTS),
    semconv.REQUEST_SCOPE,
)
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
        if scope != semconv.SCOPE and conventions.only_counts_tokens(span.name):
            return
        operation = span.attributes.get(semconv.OPERATION) if scope == semconv.SCOPE else None
        if operation in ("chat", "execute_tool") or scope in CLIENT_SCOPES:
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
        attributes, has_tokens = span.attributes or {}, any(request.usage[:2])
        is_refused = attributes.get(semconv.STOP_REASON) == control_flow.BUDGET
        # If its response is still being read, another span will have the counts.
        is_open = '"is_open"' in str(attributes.get(semconv.RESPONSE_SUMMARY))
        is_unbilled = not has_tokens and (is_refused or is_open or not span.status.is_ok)
        if request.is_lookup:
            return self._settles_a_call(request)
        if call.is_counted or is_unbilled or request.is_replayed:
            return False
        outer = self._open.get(call.parent_id or 0)
        if outer is not None and outer.tool is None and not call.is_block:
            if not has_tokens:
                return False  # The span around it may yet record the usage.
            while outer is not None and outer.tool is None:
                outer.is_counted = True
                outer = None if outer.is_block else self._open.get(outer.parent_id or 0)
        is_observed = request.emitter == semconv.REQUEST_SCOPE
        with _lock:
            if call.is_block and self._emitters.pop(request.usage[:2], ""):
                return False  # A request that the shim saw was then recorded by hand.
            if is_observed and has_tokens:
                self._remember(request.usage[:2], request.emitter)
            if request.response_id is not None:
                key = request.response_id, request.usage.output
                if self._emitters.pop(key, request.emitter) != request.emitter:
                    return False
                self._remember(key, request.emitter)
        return True

    def _settles_a_call(self, lookup: ModelRequest) -> bool:
        """Whether a look-up gives the usage of a call that had none, such as a background one."""
        with _lock:
            is_answer = lookup.usage.is_reported or lookup.is_replayed
            if not (is_answer and self._emitters.pop((lookup.response_id, None), "")):
                return False
            for meter in self.with_outer():
                meter.known_usd()
                meter.unpriced_calls -= 1
        return not lookup.is_replayed

    def _remember(self, key: tuple[object, ...], emitter: str) -> None:
        self._emitters[key] = emitter
        if len(self._emitters) > _MAX_RESPONSE_IDS:
            del self._emitters[next(iter(self._emitters))]

    def _note_unmetered(self, span: "ReadableSpan") -> None:
        """Count another library's model call as unpriced, unless it repeats one that is seen."""
        attributes = span.attributes or {}
        is_model = attributes.get(semconv.OPENINFERENCE_KIND) == "LLM" or (
            semconv.REQUEST_MODEL in attributes and not attributes.get(semconv.AGENT_NAME)
        )
        has_usage = count(attributes, "llm.token_count.prompt", semconv.INPUT_TOKENS)
        # Anthropic's client makes a span of its own, and hoptrace follows that client.
        if not (is_model and has_usage) or span.name.startswith("anthropic."):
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

        request = call.request
        if request is None:
            cost = calculator.price_tool_call(prices, call.tool, call.tool_usd)
        else:
            cost = calculator.price_model_call(prices, request, call.at_ns)
        if cost.usd is not None:
            self.usd_by_agent[call.agent] += cost.usd
            self.priced_calls += 1
        if request is None:
            return
        if cost.usd is None:
            lacks = "token counts" if None in request.usage[:2] else "known price"
            self._count_unpriced(f"a call to {request.model or 'a model'}, which has no {lacks}")
        elif left_out := [*cost.missing_rates, *filter(prices.is_billed, request.unexplained())]:
            self._count_unpriced(f"all of a call to {request.model}: {', '.join(left_out)}")

    def _count_unpriced(self, what: str) -> None:
        with _lock:
            self.unpriced_calls += 1
        if self.max_usd is not None:
            warn_once(f"cap {what}", f"max_cost_usd cannot count {what}")


def _read_request(span: "ReadableSpan", scope: str) -> ModelRequest:
    attributes = span.attributes or {}
    request = conventions.read_model_call(attributes, scope)
    if scope.endswith(".anthropic"):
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
    from hoptrace._pricing.toml_file import decode_text

    return price_file.read(decode_text(content, str(path)), str(path))


def _reset_lock_after_fork() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_lock_after_fork)
