"""Follows one request to a model, and puts its response's summary on the client's span.

Instrumentors keep only the common token counts, and none for some ways of reading a response. If
there is no span to take the summary, the request gets one of its own.
"""

import json
import re
import threading
import time
import weakref
from collections import OrderedDict
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import context, trace

from hoptrace._guard import Guard
from hoptrace._pricing.conventions import location
from hoptrace._pricing.summaries import Summary, summarise, summarise_counts
from hoptrace._protocol import semconv
from hoptrace._tracing.meter import CLIENT_SCOPES

# The value with which hoptrace turns off an instrumentor for a request that it follows itself.
SUPPRESSED_BY_HOPTRACE = "hoptrace"
_GUARD = Guard("read a model's response")
_HAS_USAGE = re.compile(rb'[uU]sage\w*"\s*:\s*\{|eval_count"|billed_units"')
_BATCH_RESULTS = re.compile(r"/messages/batches/([\w-]+)/results\Z")
_MAX_BODY_BYTES = 64 * 2**20
_MAX_BATCH_RESULTS = 200_000


@dataclass(slots=True, eq=False)
class _CallSpan:
    """An open span of a model client, or of a `hoptrace.llm` block."""

    is_block: bool
    summaries: list[Summary] = field(default_factory=list)  # One for each request so far.


tracer: trace.Tracer = trace.NoOpTracer()
_open_spans: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
_calls: "weakref.WeakKeyDictionary[Any, _CallSpan]" = weakref.WeakKeyDictionary()
# A stream's span is not always current when its request is sent.
_unsent: ContextVar[tuple[Any, ...]] = ContextVar("hoptrace unsent calls", default=())
_batch_results: OrderedDict[str, None] = OrderedDict()  # Their ids, so that each counts once.
_batch_lock = threading.Lock()


def on_span_start(span: Any, _: context.Context | None) -> None:
    scope = span.instrumentation_scope.name
    is_block = scope == semconv.SCOPE and span.name.startswith("chat ")
    if is_block or (scope in CLIENT_SCOPES and scope != semconv.REQUEST_SCOPE):
        _open_spans[span.context.span_id], _calls[span] = span, _CallSpan(is_block)
        if not is_block:
            _unsent.set((*_unsent_spans()[-8:], span))


def _unsent_spans() -> list[Any]:
    return [span for span in _unsent.get() if span.is_recording() and not _calls[span].summaries]


def _candidate_spans() -> list[Any]:
    """Return the spans that a request sent now may belong to."""
    current = trace.get_current_span()
    if current in _calls and current.is_recording():
        return [current]
    parent = getattr(current, "parent", None)  # Anthropic's client makes a span of its own.
    scope = getattr(current, "instrumentation_scope", None)
    span = (
        _open_spans.get(parent.span_id)
        if parent and scope and scope.name != semconv.SCOPE
        else None
    )
    if span is not None and span.is_recording():
        return [span]
    trace_id = current.get_span_context().trace_id
    return [each for each in _unsent_spans() if not trace_id or each.context.trace_id == trace_id]


def note_replay() -> None:
    """Mark the current client's span as answered from that client's own cache."""
    span = trace.get_current_span()
    if (call := _calls.get(span)) and not call.is_block and span.is_recording():
        call.summaries.append({"is_replayed": True})
        span.set_attribute(semconv.RESPONSE_SUMMARY, json.dumps(call.summaries[-1]))


class Exchange:
    """A request that may run a model. Call `begin` if it succeeds, add its body, and `finish`."""

    def __init__(self, url: str, model: str | None, client: str | None, is_lookup: bool = False):
        """`client` names who sent it, unless that is a client which hoptrace traces."""
        suppressed = context.get_value(context._SUPPRESS_INSTRUMENTATION_KEY)
        spans = [] if suppressed else _candidate_spans()
        if is_lookup:  # It is never the request of a stream that is waiting to be sent.
            spans = [each for each in spans if each is trace.get_current_span()]
        self._span = spans[0] if len(spans) == 1 else None
        self._model, self._client = model, None if suppressed or spans else client
        self._context, self._start_ns = context.get_current(), time.time_ns()
        self._path = url.partition("?")[0]
        self._summary: Summary = {"url": location(url).partition("/model/")[0]}
        self._summary |= {"is_lookup": True} if is_lookup else {}
        # Bedrock prices by the model's id in the request, which its responses do not repeat.
        self._summary |= {"request_model": model} if "/model/" in url else {}
        self._body, self._is_lines = bytearray(), False
        self._needs_span, self._is_done = self._span is None, False
        # A `hoptrace.llm` block records the call itself. With several spans, each keeps its counts.
        self.is_wanted = (
            suppressed in (None, False, SUPPRESSED_BY_HOPTRACE)
            and len(spans) <= 1
            and not (self._span and _calls[self._span].is_block)
        )
        # With no span, only the request itself can show that it is for a model.
        self.is_untraced = self._client is not None

    @property
    def has_usage(self) -> bool:
        return "usage" in self._summary

    def begin(self, content_type: str = "application/json") -> None:
        self._is_lines = not re.match(r"application/json\b(?!l|-)", content_type)
        self._is_lines |= bool(_BATCH_RESULTS.search(self._path))
        if "/batches" in self._path:
            self._summary["service_tier"] = "batch"
        if self._span is not None:
            _calls[self._span].summaries.append(self._summary)
            self._write()

    def add_bytes(self, chunk: bytes) -> None:
        """Add a part of a body, which is JSON, lines of JSON, or server-sent events."""
        with _GUARD:
            if len(self._body) < _MAX_BODY_BYTES:
                self._body += chunk
            if self._is_lines and b"\n" in chunk:
                *lines, self._body = self._body.split(b"\n")
                for line in lines:
                    self._add_json(line.removeprefix(b"data:"))

    def _add_json(self, text: bytes | bytearray) -> None:
        is_first = "id" not in self._summary and b'"id"' in text
        if text.lstrip().startswith((b"{", b"[")) and (is_first or _HAS_USAGE.search(text)):
            try:
                document = json.loads(text)
            except ValueError:  # The client will report it.
                return
            # Without `alt=sse`, Gemini streams the items of one array.
            for each in document if isinstance(document, list) else [document]:
                self.add(each)

    def add(self, document: Any) -> None:
        """Add a response, or an event of its stream."""
        with _GUARD:
            summary = summarise(document)
            if _BATCH_RESULTS.search(self._path):
                self._add_batch_result(summary)
                return
            summary |= {} if "usage" in summary else summarise_counts(document)
            if document.get("type") == "message_start":  # Its output count is a placeholder.
                summary.get("usage", {}).get("usage", {}).pop("output_tokens", None)
            if document.get("object") == "batch" and document.get("status") != "completed":
                summary.pop("usage", None)
            usages = self._summary.get("usage", {})
            for name, usage in summary.pop("usage", {}).items():
                self._summary["usage"] = usages = usages | {name: usages.get(name, {}) | usage}
            self._summary |= summary
            self._write()

    def _add_batch_result(self, summary: Summary) -> None:
        if "usage" not in summary:
            return
        with _batch_lock:
            is_new = summary.get("id") not in _batch_results
            _batch_results[summary.get("id", "")] = None
            if len(_batch_results) > _MAX_BATCH_RESULTS:
                _batch_results.popitem(last=False)
        if is_new:
            self._add_span(summary | {"url": self._summary["url"], "service_tier": "batch"})

    def _write(self) -> None:
        if self._span is None or not self._span.is_recording():
            self._needs_span = True
            return
        *earlier, last = _calls[self._span].summaries
        summary = last | ({"earlier": earlier} if earlier else {})
        is_open = {} if "usage" in last or self._is_done else {"is_open": True}
        self._span.set_attribute(semconv.RESPONSE_SUMMARY, json.dumps(summary | is_open))

    def finish(self) -> None:
        if self._is_done:
            return
        self._is_done = True
        with _GUARD:
            self._add_json(self._body.removeprefix(b"data:"))
            self._body = bytearray()
            if not self.has_usage:
                self._write()
            if batch := _BATCH_RESULTS.search(self._path):
                # Its results are now calls, so the request that began it stands for nothing.
                self._add_span({"id": batch[1], "is_lookup": True, "is_replayed": True})
            elif self._needs_span and (self.has_usage or "is_lookup" not in self._summary):
                self._add_span(self._summary)

    def _add_span(self, summary: Summary) -> None:
        attributes = {
            semconv.OPERATION: "embeddings" if "embed" in self._path.lower() else "chat",
            semconv.REQUEST_MODEL: self._model,
            semconv.RESPONSE_SUMMARY: json.dumps(summary),
            semconv.UNTRACED_CLIENT: self._client,
        }
        tracer.start_span(
            f"{attributes[semconv.OPERATION]} {self._model or summary.get('model', '')}".strip(),
            trace.set_span_in_context(self._span) if self._span else self._context,
            trace.SpanKind.CLIENT,
            {key: value for key, value in attributes.items() if value},
            start_time=self._start_ns,
        ).end()
