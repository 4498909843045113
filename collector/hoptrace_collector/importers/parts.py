"""What every reader yields: spans, and what it could not read."""

from collections.abc import Iterator
from dataclasses import dataclass

from hoptrace_analysis.model.span import Span
from hoptrace_collector.otlp.decoded import Decoded

REMEDY = "export traces as OTLP, as Jaeger's or Tempo's JSON, or with the console exporter"


@dataclass(frozen=True, slots=True)
class Problem:
    """A part of a file that could not be read. The rest of the file is kept."""

    text: str
    # It is something other than traces, as opposed to traces that are damaged.
    is_foreign: bool = False


Part = list[Span] | Problem
NOT_TRACES = Problem(f"is not OTLP or another known trace format; {REMEDY}", is_foreign=True)
OTHER_SIGNAL = Problem(f"holds logs or metrics, not traces; {REMEDY}", is_foreign=True)


def outcome(decoded: Decoded) -> Iterator[Part]:
    yield decoded.spans
    if decoded.rejected:
        more = f" and {decoded.rejected - 1} more" if decoded.rejected > 1 else ""
        yield Problem(f"left out {decoded.first_rejection}{more}")
