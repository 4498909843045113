"""A lake's facts equal those of one store with the same spans, however they were divided."""

import json
import random
import tempfile
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hoptrace_analysis.facts import batch
from hoptrace_collector import connect
from hoptrace_collector.lake import snapshots, span_files
from hoptrace_collector.lake.job import tasks
from hoptrace_collector.lake.storage import Lake
from hoptrace_dashboards.router import PAGES, Site
from hoptrace_dashboards.state.url import Address
from support import generated, lakes
from support.lakes import DAY, ONE_TRACE_PER_BATCH, assert_same_facts, attribute, put
from support.literal import Trace, ns
from support.stores import fill

pytestmark = pytest.mark.slow


@pytest.fixture
def batches(monkeypatch):
    """The trace ids that each task was given, as a list of sets."""
    seen = []

    def recording_read_traces(spans):
        seen.append({span.trace_id for span in spans})
        return batch.read_traces(spans)

    monkeypatch.setattr(
        tasks,
        "batch",
        SimpleNamespace(read_traces=recording_read_traces, compute_facts=batch.compute_facts),
    )
    return seen


def test_every_report_and_page_is_the_same(lake, store):
    spans = lakes.workload(20) + lakes.recordings() + lakes.related_traces()
    spans += lakes.conversations(3) + lakes.conversations(2, form="openinference", seed=3)
    fill(store, spans)
    rng = random.Random(1)
    put(lake, rng.sample(spans, len(spans) // 2))
    attribute(lake, 200_000)
    put(lake, spans)
    attribute(lake, 200_000)
    lakes.assert_same_reports(lake, store, postmortems=3)
    for page in PAGES:
        address = Address.parse(f"/{page}?since=2026-12-01&until=2026-12-28")
        from_lake, from_store = (Site(target).page(address) for target in (lake, store))
        assert (from_lake.store.runs > 0, repr(from_lake.tree)) == (True, repr(from_store.tree))


def test_linked_and_resumed_traces_are_found_in_other_batches(lake, store):
    spans = lakes.related_traces() + lakes.recordings("langgraph_interrupt")
    fill(store, spans)
    put(lake, spans)
    attribute(lake, ONE_TRACE_PER_BATCH)
    assert_same_facts(lake, store)
    relay = connect(lake).runs(until="2026-12-01").filter(name="relay0")
    assert relay.select("agent_count", "duration_s").rows() == [(6, 55)]


@settings(max_examples=settings().max_examples // 50)
@given(st.data())
def test_generated_runs_in_any_order(data):
    spans = [span for _ in range(3) for span in data.draw(generated.spans())]
    with tempfile.TemporaryDirectory() as folder:
        lake, store = Path(folder, "lake"), Path(folder, "store")
        for delivery in data.draw(generated.deliveries(spans)):
            put(lake, delivery)
            attribute(lake, data.draw(st.sampled_from([ONE_TRACE_PER_BATCH, 8000, 2**25])))
        fill(store, spans)
        assert_same_facts(lake, store)


def test_a_late_score_attributes_only_its_own_run_again(lake, store, batches):
    spans = lakes.workload(10)
    put(lake, spans)
    attribute(lake)
    batches.clear()
    late = lakes.score(spans[0], 30 * DAY)
    put(lake, [late])
    attribute(lake)
    assert batches == [{late.trace_id}]
    fill(store, [*spans, late])
    assert_same_facts(lake, store)
    assert connect(lake).sql("select run_id, value from scores").rows() == [(late.trace_id, 0)]


def test_a_late_sender_changes_the_run_that_received_its_message(lake, store):
    early, late, consumer = Trace(), Trace(), Trace()
    sends = [t.send(1, t.agent(name, 0, 1)) for name, t in (("early", early), ("late", late))]
    consumer.agent("packer", 5, 6, links=sends)
    for spans in (early.spans + consumer.spans, late.spans):
        put(lake, spans)
        attribute(lake)
    assert {"early", "late"} <= set(connect(lake).handoffs(consumer.id)["sender"])
    fill(store, early.spans + late.spans + consumer.spans)
    assert_same_facts(lake, store)


def test_a_run_splits_when_a_duplicate_call_turns_out_to_be_a_separate_run(lake, store):
    host, other = Trace("framework"), Trace("client")
    host.chat(1, 4, host.agent("asker", 0, 5))
    turn = other.agent("bystander", 0, 5)
    call = other.chat(2, 3, turn)
    runs = []
    for spans in ([*host.spans, call], [turn]):
        put(lake, spans)
        attribute(lake)
        runs.append(connect(lake).runs().height)
    assert runs == [1, 2]
    fill(store, host.spans + other.spans)
    assert_same_facts(lake, store)


def test_a_late_span_does_not_part_a_run_from_its_duplicate_call(lake, store):
    host, copy = Trace("framework"), Trace("client")
    attributes = {"gen_ai.response.id": "once"}
    turn = host.agent("asker", 0, 5)
    host.chat(1, 4, turn, more=attributes)
    copy.chat(2, 3, more=attributes)
    deliveries = host.spans + copy.spans, [lakes.score(turn, 60)]
    for spans in deliveries:
        put(lake, spans)
        attribute(lake, ONE_TRACE_PER_BATCH)
    fill(store, *deliveries)
    assert_same_facts(lake, store)


def test_links_that_do_not_join_runs_do_not_create_a_giant_batch(lake, store, batches):
    traces, sends = [Trace() for _ in range(20)], []
    for n, trace in enumerate(traces):
        turn = trace.agent(f"stage{n % 3}", n, n + 1, links=sends[-2:] if n > 1 else [])
        sends.append(trace.send(n + 1, turn))
    spans = [span for trace in traces for span in trace.spans]
    put(lake, spans)
    attribute(lake, ONE_TRACE_PER_BATCH)
    assert max(map(len, batches)) == 3
    fill(store, spans)
    assert_same_facts(lake, store)


def test_a_large_sender_is_not_read_again_for_each_receiver(lake, store, batches):
    sender, receivers = Trace(), [Trace() for _ in range(40)]
    turn = sender.agent("dispatcher", 0, 100)
    sends = [sender.send(n / 4, turn) for n in range(400)]
    for n, trace in enumerate(receivers):
        trace.receive(n + 1, n + 1, trace.agent("worker", n + 1, n + 2), sends[n])
    spans = [span for trace in (sender, *receivers) for span in trace.spans]
    put(lake, spans)
    attribute(lake, 200_000)
    assert sum(sender.id in trace_ids for trace_ids in batches) <= 5
    fill(store, spans)
    assert_same_facts(lake, store)


def test_a_job_loads_only_the_parts_that_its_spans_lead_to(lake, store, monkeypatch):
    traces, sends = [Trace() for _ in range(12)], []
    for n, trace in enumerate(traces):
        turn = trace.agent("stage", n * 7200, n * 7200 + 1)
        for message in sends[-1:]:
            trace.receive(n * 7200, n * 7200, turn, message)
        sends.append(trace.send(n * 7200 + 1, turn))
    spans, unrelated = [span for trace in traces for span in trace.spans], Trace()
    unrelated.agent("other", 2 * DAY, 2 * DAY + 1)
    put(lake, spans)
    attribute(lake, ONE_TRACE_PER_BATCH)
    loaded, read_keys = set(), tasks.read_keys

    def recording_read_keys(lake, table, source):
        part, is_new = source
        loaded.update([] if is_new else [part.name])
        return read_keys(lake, table, source)

    monkeypatch.setattr(tasks, "read_keys", recording_read_keys)
    late = lakes.score(traces[5].spans[0], 3 * DAY)
    for delivery, parts in ((unrelated.spans, 0), ([late], 7)):
        put(lake, delivery)
        attribute(lake, ONE_TRACE_PER_BATCH)
        assert len(loaded) == parts
    fill(store, [*spans, *unrelated.spans, late])
    assert_same_facts(lake, store)


def test_batches_are_bounded_by_bytes_when_a_few_spans_are_large(lake, batches):
    large = lakes.conversations(6)
    put(lake, large + lakes.workload(100))
    attribute(lake, 200_000)
    large_ids = {span.trace_id for span in large}
    assert max(len(trace_ids & large_ids) for trace_ids in batches) <= 2


def test_a_long_conversation_is_never_in_memory_at_once(lake):
    spans = lakes.conversations(1, 300)
    for _ in range(2):  # The second copy makes every span a repeat.
        lakes.put_in_pieces(lake, spans := spans[::-1], 2)
    tracemalloc.start()
    try:
        attribute(lake)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < sum(len(str(span.attributes)) for span in spans)
    last_call = max(spans, key=lambda span: len(str(span.attributes)))
    select = "select attributes from spans where span_id = $id"
    stored = connect(lake).sql(select, {"id": last_call.span_id}).item()
    assert json.loads(stored) == last_call.attributes


def test_since_attributes_recent_runs_again_without_splitting_any(lake, store):
    spans = lakes.related_traces()
    fill(store, spans)
    put(lake, spans)
    attributed_files = [
        attribute(lake, since_ns=since).attributed for since in (ns(0), None, ns(0))
    ]
    assert attributed_files == [4, 0, 2]
    assert_same_facts(lake, store)


def test_deleted_span_files_are_dropped_from_the_facts(lake, store):
    spans = lakes.related_traces()
    put(lake, spans)
    attribute(lake)
    Lake(lake).delete(name for name in span_files.list_files(Lake(lake)) if "2026-11" in name)
    assert attribute(lake).deleted == 2
    fill(store, [span for span in spans if span.start_ns >= ns(0)])
    assert_same_facts(lake, store)


def test_many_small_jobs_are_merged_into_one_part(lake):
    spans = lakes.workload(4)
    for first in range(0, len(spans), 16):
        put(lake, spans[first : first + 16])
        attribute(lake)
    assert len(snapshots.read_latest(Lake(lake)).parts) == 1
    assert connect(lake).runs().height == 4
