"""Tempo's JSON, and Grafana's download of it: OTLP under an older name."""

from typing import Any

from hoptrace_collector.otlp import json as otlp_json
from hoptrace_collector.otlp.decoded import Decoded


def decode(document: dict[str, Any]) -> Decoded:
    return otlp_json.from_document({"resourceSpans": document["batches"]})
