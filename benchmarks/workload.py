#!/usr/bin/env python3
"""The reference workload: seeded multi-agent runs in plain OpenTelemetry conventions.

A run has 16 spans. A planner queues work for a researcher and an analyst, and a writer starts
once both have replied. Span links connect each message to its receiver. `Truth` holds the correct
totals, so the workload checks attribution as well as speed.

    workload.py --runs 1000 --out runs.jsonl    # OTLP/JSON lines; prints the truth
    workload.py --runs 1000 --post http://127.0.0.1:4318/v1/traces
"""

import argparse
import base64
import json
import random
import time
import urllib.error
import urllib.request
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span

SPANS_PER_RUN = 16
RUNS_PER_REQUEST = 32  # 512 spans, the SDK's default batch
MS = 1_000_000
START_NS = 1_796_083_200 * 10**9  # 2026-12-01T00:00Z

# agent: provider, model, and USD per million input, cached-input and output tokens
MODELS = {
    "planner": ("openai", "gpt-4.1", 2.0, 0.5, 8.0),
    "researcher": ("anthropic", "claude-haiku-4-5", 1.0, 0.1, 5.0),
    "analyst": ("openai", "gpt-4o", 2.5, 1.25, 10.0),
    "writer": ("openai", "gpt-4o-mini", 0.15, 0.075, 0.6),
}


@dataclass
class Truth:
    """Totals over all generated runs, keyed by agent and by "sender>receiver"."""

    agents: dict[str, Counter] = field(default_factory=lambda: defaultdict(Counter))
    handoffs: dict[str, Counter] = field(default_factory=lambda: defaultdict(Counter))
    trace_ids: list[str] = field(default_factory=list)


class Workload:
    def __init__(self, seed: int = 1, content: bool = True, gap_ms: int = 2000) -> None:
        self.truth = Truth()
        self._random = random.Random(seed)
        self._content = content
        self._gap_ms = gap_ms
        self._words = [
            "".join(self._random.choices("etaoinshrdlucmfw", k=self._random.randint(2, 9)))
            for _ in range(3000)
        ]

    def requests(self, runs: int) -> Iterator[ExportTraceServiceRequest]:
        for first in range(0, runs, RUNS_PER_REQUEST):
            request = ExportTraceServiceRequest()
            resource = request.resource_spans.add()
            resource.resource.attributes.add(key="service.name").value.string_value = "newsroom"
            scope = resource.scope_spans.add()
            scope.scope.name = "workload"
            for _ in range(min(RUNS_PER_REQUEST, runs - first)):
                self._add_run(scope)
            yield request

    def _add_run(self, scope: ScopeSpans) -> None:
        randint = self._random.randint
        self._scope, self._trace_id = scope, self._random.randbytes(16)
        self._origin = START_NS + len(self.truth.trace_ids) * self._gap_ms * MS
        self.truth.trace_ids.append(self._trace_id.hex())

        planner_end = randint(500, 3000)
        starts = {name: planner_end + randint(10, 4000) for name in ("researcher", "analyst")}
        ends = {name: start + randint(1000, 9000) for name, start in starts.items()}
        ends["analyst"] += ends["analyst"] == ends["researcher"]
        last_worker = max(ends, key=ends.__getitem__)
        writer_start = ends[last_worker] + randint(10, 500)
        writer_end = writer_start + randint(1000, 5000)

        root = self._add_span(
            "report", None, 0, writer_end, {"gen_ai.operation.name": "invoke_workflow"}
        )
        planner = self._add_agent("planner", root, 0, planner_end, [])
        self._add_model_call("planner", planner, 1, planner_end - 2)
        replies = []
        for name, start in starts.items():
            end = ends[name]
            task = self._add_send("tasks", planner, planner_end)
            worker = self._add_agent(name, root, start, end, [task])
            self._add_tool_call(worker, start + 1, start + 300)
            cost = self._add_model_call(name, worker, start + 301, start + 600)
            if name == "analyst":
                cost += self._add_model_call(name, worker, start + 601, end - 2)
            replies.append(self._add_send("results", worker, end))
            self._record_handoff(f"planner>{name}", start - planner_end, name == last_worker, cost)
        writer = self._add_agent("writer", root, writer_start, writer_end, replies)
        cost = self._add_model_call("writer", writer, writer_start + 1, writer_end - 1)
        for name, end in ends.items():
            self._record_handoff(
                f"{name}>writer", writer_start - end, name == last_worker, cost / 2
            )
        critical_path = {
            "planner": planner_end,
            last_worker: ends[last_worker] - starts[last_worker],
            "writer": writer_end - writer_start,
        }
        for name, ms in critical_path.items():
            self.truth.agents[name]["critical_s"] += ms / 1000

    def _record_handoff(self, pair: str, wait_ms: int, is_critical: bool, cost: float) -> None:
        wait = wait_ms / 1000
        self.truth.handoffs[pair].update(
            count=1, wait_s=wait, critical_s=wait * is_critical, cost_usd=cost
        )

    def _add_agent(self, name: str, parent: Span, start: int, end: int, inbox: list[Span]) -> Span:
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        attributes |= self._message_attributes(300, 300)
        span = self._add_span(f"invoke_agent {name}", parent, start, end, attributes)
        for message in inbox:
            span.links.add(trace_id=message.trace_id, span_id=message.span_id)
        return span

    def _add_model_call(self, agent: str, parent: Span, start: int, end: int) -> float:
        provider, model, uncached_rate, cached_rate, output_rate = MODELS[agent]
        uncached, output = self._random.randint(200, 4000), self._random.randint(20, 900)
        cached = self._random.choice((0, 0, 1024, 4096))
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "gen_ai.response.model": model,
            "gen_ai.response.id": self._random.randbytes(12).hex(),
            "gen_ai.usage.input_tokens": uncached + cached,
            "gen_ai.usage.cache_read.input_tokens": cached,
            "gen_ai.usage.output_tokens": output,
        } | self._message_attributes(1500, 400)
        self._add_span(f"chat {model}", parent, start, end, attributes).kind = Span.SPAN_KIND_CLIENT
        cost = (uncached * uncached_rate + cached * cached_rate + output * output_rate) / 1e6
        self.truth.agents[agent].update(
            model_calls=1,
            input_tokens=uncached + cached,
            cache_read_tokens=cached,
            output_tokens=output,
            cost_usd=cost,
        )
        return cost

    def _add_tool_call(self, parent: Span, start: int, end: int) -> None:
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
        if self._content:
            attributes["gen_ai.tool.call.arguments"] = json.dumps({"query": self._random_text(60)})
            attributes["gen_ai.tool.call.result"] = self._random_text(600)
        self._add_span("execute_tool search", parent, start, end, attributes)

    def _add_send(self, queue: str, parent: Span, end: int) -> Span:
        attributes = {
            "messaging.system": "redis",
            "messaging.operation.type": "send",
            "messaging.destination.name": queue,
            "messaging.message.id": self._random.randbytes(8).hex(),
            "messaging.message.body.size": self._random.randint(100, 5000),
        }
        span = self._add_span(f"send {queue}", parent, end - 1, end, attributes)
        span.kind = Span.SPAN_KIND_PRODUCER
        return span

    def _add_span(
        self, name: str, parent: Span | None, start: int, end: int, attributes: dict
    ) -> Span:
        span = self._scope.spans.add(
            trace_id=self._trace_id,
            span_id=self._random.randbytes(8),
            parent_span_id=parent.span_id if parent else b"",
            name=name,
            kind=Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=self._origin + start * MS,
            end_time_unix_nano=self._origin + end * MS,
        )
        for key, value in attributes.items():
            any_value = span.attributes.add(key=key).value
            setattr(any_value, "int_value" if isinstance(value, int) else "string_value", value)
        return span

    def _message_attributes(self, input_size: int, output_size: int) -> dict[str, str]:
        if not self._content:
            return {}
        directions = {"input": ("user", input_size), "output": ("assistant", output_size)}
        return {
            f"gen_ai.{direction}.messages": json.dumps(
                [{"role": role, "parts": [{"type": "text", "content": self._random_text(size)}]}]
            )
            for direction, (role, size) in directions.items()
        }

    def _random_text(self, size: int) -> str:
        return " ".join(self._random.choices(self._words, k=size // 6))


def to_json(request: ExportTraceServiceRequest) -> dict:
    """OTLP/JSON, which unlike protobuf's own JSON writes ids in hex."""
    document = MessageToDict(request, use_integers_for_enums=True)
    for resource in document["resourceSpans"]:
        for scope in resource["scopeSpans"]:
            for span in scope["spans"]:
                for span_or_link in (span, *span.get("links", ())):
                    for key in span_or_link.keys() & {"traceId", "spanId", "parentSpanId"}:
                        span_or_link[key] = base64.b64decode(span_or_link[key]).hex()
    return document


def post(url: str, bodies: Iterable[bytes], headers: dict[str, str] | None = None) -> None:
    """Send each body in turn, retrying each for up to two minutes while the server is busy."""
    headers = {"Content-Type": "application/x-protobuf"} | (headers or {})
    for body in bodies:
        deadline = time.monotonic() + 120
        while True:
            try:
                urllib.request.urlopen(
                    urllib.request.Request(url, body, headers), timeout=120
                ).read()
                break
            except urllib.error.HTTPError as error:
                if error.code not in (429, 503) or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-content", action="store_true", help="leave out prompts and answers")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--out", help="write OTLP/JSON lines to this file")
    target.add_argument("--post", help="send protobuf to this OTLP/HTTP URL")
    options = parser.parse_args()

    workload = Workload(options.seed, content=not options.no_content)
    requests = workload.requests(options.runs)
    if options.post:
        post(options.post, (request.SerializeToString() for request in requests))
    else:
        with Path(options.out).open("w") as file:
            file.writelines(json.dumps(to_json(request)) + "\n" for request in requests)
    print(
        json.dumps({"agents": workload.truth.agents, "handoffs": workload.truth.handoffs}, indent=1)
    )


if __name__ == "__main__":
    main()
