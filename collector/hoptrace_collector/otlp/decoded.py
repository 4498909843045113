"""The result of decoding a request, and the checks and errors that all decoders share."""

import math
from dataclasses import dataclass, field

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.model.span import Span

MAX_NESTING = 100
MALFORMED_FIELD = "a field has the wrong type or is missing"
# These span fields are rarely set. When they are, they are stored in `Span.extra`.
EXTRA_FIELDS = (
    "trace_state",
    "dropped_attributes_count",
    "dropped_events_count",
    "dropped_links_count",
)


class NotOtlpError(HoptraceError):
    """The request cannot be decoded at all."""


class TooLargeError(HoptraceError):
    """The request exceeds a limit, so sending it again will not help."""


class BadSpanError(ValueError):
    """One span is invalid. The other spans in its request are still stored."""


@dataclass(slots=True)
class Decoded:
    """The valid spans of a request, and a record of what was rejected or truncated."""

    spans: list[Span] = field(default_factory=list)
    rejected: int = 0
    first_rejection: str | None = None
    truncations: list[str] = field(default_factory=list)  # A message for each truncated attribute.
    # The limit on records, which are spans, events and links, and their count so far.
    max_records: float = math.inf
    records: int = 0

    def count_records(self, records: int) -> None:
        """Enforce the limit. Call this before decoding the records, since decoding uses memory."""
        self.records += records
        if self.records > self.max_records:
            raise TooLargeError(
                f"the request holds over {self.max_records:,} spans, events and links; "
                "send smaller batches"
            )

    def add(self, span: Span) -> None:
        """Add a span, or raise `BadSpanError`. An unknown kind or status becomes 0."""
        if len(span.trace_id) != 32 or not span.trace_id.strip("0"):
            raise BadSpanError("its trace id is missing, zero or not 16 bytes long")
        if len(span.span_id) != 16 or not span.span_id.strip("0"):
            raise BadSpanError("its span id is missing, zero or not 8 bytes long")
        if not (0 <= span.start_ns < 2**63 and 0 <= span.end_ns < 2**63):
            raise BadSpanError("its times are not nanoseconds since 1970")
        if span.parent_span_id is not None and not span.parent_span_id.strip("0"):
            span.parent_span_id = None
        if not 0 <= span.kind <= 5:
            span.kind = 0
        if not 0 <= span.status_code <= 2:
            span.status_code = 0
        self.spans.append(span)

    def reject(self, name: object, cause: object) -> None:
        self.rejected += 1
        self.first_rejection = self.first_rejection or f"span {str(name)[:80]!r}: {cause}"


def to_json_float(number: float) -> float | str:
    """JSON has no NaN or infinity, so those become the strings that OTLP JSON uses for them."""
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
