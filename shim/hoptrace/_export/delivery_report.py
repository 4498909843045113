"""Counts the spans that met a problem on their way, so that `hoptrace doctor` can say so."""

import os
import time

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext

from hoptrace._export.encode import encode
from hoptrace._protocol import semconv


class DeliveryReport:
    """A running count, reported as a span that supersedes the earlier reports.

    `problem` is a value of `semconv.DELIVERY_PROBLEM`, or None for spans that were dropped.
    """

    def __init__(self, problem: str | None) -> None:
        self.trace_id = os.urandom(16).hex()
        self.has_unreported = False
        self._problem = problem
        self._span_count = 0
        self._cause = ""
        self._since_ns = 0

    def add(self, span_count: int, cause: str) -> None:
        self._since_ns = self._since_ns or time.time_ns()
        self._span_count += span_count
        self._cause = cause
        self.has_unreported = True

    def encode(self) -> bytes:
        # A count of zero dropped spans makes an older collector ignore a problem that is new to it.
        attributes: dict[str, str | int] = {
            semconv.DROPPED_SPANS: 0 if self._problem else self._span_count,
            semconv.DROPPED_CAUSE: self._cause,
        }
        if self._problem:
            attributes[semconv.DELIVERY_PROBLEM] = self._problem
            attributes[semconv.DELIVERY_COUNT] = self._span_count
        span = ReadableSpan(
            f"spans {self._problem or 'dropped'}",
            SpanContext(int(self.trace_id, 16), 1, is_remote=False),
            resource=Resource({}),
            attributes=attributes,
            start_time=self._since_ns,
            end_time=time.time_ns(),
            instrumentation_scope=InstrumentationScope(semconv.SCOPE),
        )
        return encode([span], {})[0].body
