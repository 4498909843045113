"""What both encodings decode to, and the checks that both apply."""

import math
from dataclasses import dataclass, field

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.model.span import Span

MAX_NESTING = 100
# Kept in a span's `extra`, where set.
RARE_FIELDS = (
    "trace_state",
    "dropped_attributes_count",
    "dropped_events_count",
    "dropped_links_count",
)


class NotOtlpError(HoptraceError):
    """The whole request is unusable."""


class TooLargeError(HoptraceError):
    """The request is over a limit, and would be again."""


class BadSpanError(ValueError):
    """One span is unusable. The others of its request are kept."""


@dataclass(slots=True)
class Decoded:
    spans: list[Span] = field(default_factory=list)
    rejected: int = 0
    first_rejection: str | None = None
    cuts: list[str] = field(default_factory=list)  # A sentence for each attribute that was cut.
    # How many spans, events and links there may be.
    most_records: float = math.inf
    records: int = 0

    def expect(self, records: int) -> None:
        """Said before they are decoded, which is what takes the memory."""
        self.records += records
        if self.records > self.most_records:
            raise TooLargeError(
                f"the request holds over {self.most_records:,} spans, events and links; "
                "send smaller batches"
            )

    def keep(self, span: Span) -> None:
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


def finite(number: float) -> float | str:
    """JSON has no NaN or infinity, so they are kept under the names that OTLP/JSON gives them."""
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
