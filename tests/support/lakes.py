"""Helpers that fill lakes, and compare them with a store."""

import dataclasses
import json
import os
import shutil
import time

import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from conversations import Conversations
from hoptrace_analysis import facts
from hoptrace_analysis.facts.views import VIEWS, WHOLE_ATTRIBUTES
from hoptrace_collector import connect
from hoptrace_collector.client.query import open_query
from hoptrace_collector.importers import reader
from hoptrace_collector.lake import span_files
from hoptrace_collector.lake.job import driver
from hoptrace_collector.lake.job.engine import in_process_engine
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.otlp import protobuf
from hoptrace_collector.store import rows
from support.literal import Trace
from support.processes import RECORDINGS
from workload import Workload

DAY = 86_400
PRICES = '[discounts]\n"openai" = "25%"\n'
# A batch weight so small that no two traces share a batch, so no result is right by luck.
ONE_TRACE_PER_BATCH = 1
_PERIODS = ("2020-01-01", "2026-12-01T00:00:20"), ("2026-12-01T00:00:20", None)


def put(lake, spans):
    """Write spans to a lake, as if a store had exported them."""
    span_files.write(Lake(lake).create(), rows.to_table(list(spans)))


def attribute(lake, batch_weight=2**25, since_ns=None):
    return driver.attribute_lake(Lake(lake), in_process_engine, batch_weight, since_ns)


def put_in_pieces(lake, spans, count):
    for first in range(count):
        put(lake, spans[first::count])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def backdate(lake):
    """Make every file two days old, which is past the grace period for unused files."""
    for path in lake.rglob("*"):
        os.utime(path, (time.time() - 2 * DAY,) * 2)


def span_ids_in_files(lake):
    """Return the span ids as another tool would read them, with any duplicates."""
    files = lake.glob("spans/*/*.parquet")
    return sorted(each for file in files for each in pq.read_table(file)["span_id"].to_pylist())


def span_ids(spans):
    return sorted(span.span_id for span in spans)


def states_if_killed(lake, operation):
    """Run the operation, and return copies of the lake as a kill at each step would leave it."""
    states = []

    def copying_first(method):
        def wrapper(*arguments):
            states.append(shutil.copytree(lake, lake.with_name(f"killed-{len(states)}")))
            return method(*arguments)

        return wrapper

    with pytest.MonkeyPatch.context() as patch:
        for name in ("_move", "delete"):
            patch.setattr(Lake, name, copying_first(getattr(Lake, name)))
        operation()
    return states


def workload(runs):
    return _decode(Workload().requests(runs))


def conversations(runs, steps=8, form="genai", seed=2):
    return _decode(Conversations(seed, form).requests(runs, steps))


def _decode(requests):
    return [
        span for request in requests for span in protobuf.decode(request.SerializeToString()).spans
    ]


def recordings(names="*"):
    paths = sorted(RECORDINGS.glob(f"{names}/traces.*"))
    return [span for path in paths for part in reader.read(path, lambda _: None) for span in part]


def score(span, at, value=0.0):
    attributes = {"gen_ai.evaluation.name": "helpful", "gen_ai.evaluation.score.value": value}
    score_span = Trace().span("score", at, at, span, attributes)
    return dataclasses.replace(score_span, trace_id=span.trace_id)


def related_traces():
    """Return traces related in every possible way, around the midnight that starts 2026-12-01."""
    chain = [Trace() for _ in range(6)]
    sent = []
    for n, trace in enumerate(chain):
        turn = trace.agent(f"relay{n}", 10 * n - 25, 10 * n - 20, links=sent)
        trace.chat(10 * n - 24, 10 * n - 23, turn, (100 + n, 5))
        sent = [trace.send(10 * n - 20, turn)]

    host, copy = Trace("framework"), Trace("client")
    attributes = {"gen_ai.response.id": "at-midnight"}
    asker = host.agent("asker", -2, 3)
    host.chat(-1, 2, asker, more=attributes)
    copy.chat(0, 1, more=attributes)

    senders, consumer = [Trace() for _ in range(3)], Trace()
    sends = [t.send(n - DAY, t.agent("shop", n - DAY - 1, n - DAY)) for n, t in enumerate(senders)]
    consumer.chat(51, 52, consumer.agent("packer", 50, 60, links=sends), (70, 7))

    retried = Trace()
    turn = retried.agent("slow", -100, 100)
    retried.spans += [dataclasses.replace(turn, end_ns=0), score(asker, 3 * DAY)]
    traces = (*chain, host, copy, *senders, consumer, retried)
    return [span for trace in traces for span in trace.spans]


def assert_same_facts(lake, store, tolerance=0):
    """Compare every row that any report can read."""
    tables = [f"select {_quoted(t.schema.names)} from internal.{t.name}" for t in facts.TABLES]
    spans = f"select {_quoted(rows.COLUMNS)} from internal.spans"
    spans = spans.replace('"attributes"', f"{WHOLE_ATTRIBUTES} as attributes")
    with open_query(lake) as from_lake, open_query(store) as from_store:
        for select in (*tables, spans, *(f"from {view}" for view in VIEWS)):
            ordered = f"{select} order by all"
            assert_frame_equal(
                from_lake(ordered, {}),
                from_store(ordered, {}),
                check_exact=not tolerance,
                rel_tol=0,
                abs_tol=tolerance,
            )


def assert_same_reports(lake, store, postmortems=1000):
    assert_same_facts(lake, store)
    lake, store = connect(lake), connect(store)
    for scope in ({}, {"since": "2026-12-01", "until": "2026-12-01T00:00:30"}):
        for report in ("runs", "agents", "handoffs", "cost", "doctor", "messages", "scores"):
            from_lake, from_store = (getattr(db, report)(**scope) for db in (lake, store))
            assert_frame_equal(from_lake, from_store, rel_tol=1e-9, abs_tol=1e-11)
    for run_report in (
        lambda db: db.whatif("gpt-4o-mini"),
        lambda db: db.cost("day,model"),
        lambda db: db.compare(*_PERIODS).changes,
        lambda db: db.trends().changes,
    ):
        assert_frame_equal(run_report(lake), run_report(store), rel_tol=1e-9, abs_tol=1e-11)
    distinct_runs = store.runs().unique(["name", "spans"], maintain_order=True, keep="first")
    for run_id in distinct_runs.sort(pl.col("spans"), descending=True)["run_id"][:postmortems]:
        assert _rounded(lake.postmortem(run_id)) == _rounded(store.postmortem(run_id))


def _quoted(names):
    return ", ".join(f'"{name}"' for name in names)


def _rounded(report):
    text = json.dumps(report.to_dict(), default=str)
    return json.loads(text, parse_float=lambda number: round(float(number), 9))
