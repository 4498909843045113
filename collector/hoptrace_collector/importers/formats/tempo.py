"""Tempo's JSON, which Grafana also downloads. It is OTLP JSON with an older top-level key."""

from typing import Any

from hoptrace_collector.importers.formats import otlp_json
from hoptrace_collector.otlp.decoded import Decoded

# API v2 wraps an ordinary OTLP request in `trace`.
START_PATTERN = r'"batches"|"trace":\s*\{\s*"resourceSpans"'
SPLIT_KEYS = {"batches": (), "trace": ()}


def decode(document: dict[str, Any]) -> Decoded:
    return otlp_json.decode({"resourceSpans": document["batches"]})
