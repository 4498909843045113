"""What every reader yields: batches of spans, and problems with the parts it could not read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from hoptrace_analysis.model.span import Span
from hoptrace_collector.otlp.decoded import Decoded

FORMAT_HINT = (
    "hoptrace reads OTLP (protobuf or JSON), Jaeger's and Tempo's JSON, the output of Python's"
    " console exporter, Langfuse's and Phoenix's JSON downloads, and folders of OpenClaw,"
    " Claude Code or Codex transcripts"
)


@dataclass(frozen=True, slots=True)
class Problem:
    """A part of a file that could not be read. The rest of the file is still imported."""

    text: str
    # True if the data is something other than traces, and False if it is damaged traces.
    is_foreign: bool = False

    def with_format_hint(self) -> "Problem":
        return (
            self if FORMAT_HINT in self.text else replace(self, text=f"{self.text}; {FORMAT_HINT}")
        )


ReadResult = list[Span] | Problem
UNKNOWN_FORMAT = Problem(
    f"is not OTLP or another known trace format; {FORMAT_HINT}", is_foreign=True
)
LOGS_OR_METRICS = Problem(f"holds logs or metrics, not traces; {FORMAT_HINT}", is_foreign=True)


def to_results(decoded: Decoded) -> Iterator[ReadResult]:
    """Yield the decoded spans, and then one problem for all the spans that were rejected."""
    yield decoded.spans
    if decoded.rejected:
        others = f" and {decoded.rejected - 1} more" if decoded.rejected > 1 else ""
        yield Problem(f"left out {decoded.first_rejection}{others}")
