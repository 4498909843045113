"""A long trace's bill stays exact as it grows, though only its newest spans are read."""

import copy
import json
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import conversations
from hoptrace_analysis import facts
from hoptrace_analysis.attribution.pipeline import attribute
from hoptrace_collector import connect
from hoptrace_collector.client.query import store_caveats
from hoptrace_collector.otlp.protobuf import decode
from hoptrace_collector.store import rows
from hoptrace_collector.store.database import Store
from hoptrace_collector.store.derive import context, outdated, workers
from support import generated
from support.literal import Trace
from support.processes import RECORDINGS
from support.stores import assert_same_facts, recorded_spans

SUMS = ("cost_usd", "model_calls", "unpriced_calls", "input_tokens", "output_tokens")


@pytest.fixture(autouse=True, scope="module")
def _short_traces_count_as_long():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(context, "MIN_PASS_SPANS", 1)
        patch.setattr(context, "MIN_TRACE_SPANS", 1)
        patch.setattr(context, "MAX_SHARE", 100)
        yield


@pytest.fixture
def collector():
    with closing(Store(None, has_collector=True)) as store:
        yield store


def add(store, spans):
    store.add(spans)
    store.catch_up()


def bill(table, by):
    totals = {}
    for row in table.to_pylist():
        for column in SUMS:
            if row.get(column):
                key = row.get(by), column
                totals[key] = totals.get(key, 0) + row[column]
    return totals


def assert_same_bill(store, spans):
    expected = facts.tabulate(attribute(spans))
    for name, by in {"runs": "run_id", "turns": "agent", "calls": "agent"}.items():
        stored = store.query(f"from internal.{name}", {})
        assert bill(stored, by) == pytest.approx(bill(expected[name], by)), name
    [handoffs_usd] = store.query("select sum(cost_usd) from internal.handoffs", {})[0].to_pylist()
    assert (handoffs_usd or 0) == pytest.approx(
        bill(expected["runs"], "").get((None, "cost_usd"), 0)
    )


def deliver(store, batches):
    """Check the bill after each batch, and all the facts in the end. Return the increments made."""
    sent, increments = [], 0
    for batch in batches:
        add(store, batch)
        sent += batch
        assert_same_bill(store, sent)
        increments += store.query("from internal.outdated", {}).num_rows
    while store.refresh():
        pass
    assert_same_facts(store, sent)
    return increments


def in_batches(spans, size):
    return [spans[n : n + size] for n in range(0, len(spans), size)]


def daemon(turns):
    """Two agents take turns under a root, for ever. Each span is sent as it ends."""
    t = Trace()
    root = t.root(0, 10 * turns)
    for n in range(turns):
        turn = t.agent("ab"[n % 2], 10 * n, 10 * n + 9, root)
        t.chat(10 * n + 1, 10 * n + 2, turn, (1000 + n, n), ["gpt-4.1", "unlisted"][n % 5 == 3])
        t.tool("search", 10 * n + 3, 10 * n + 4, turn)
    root.end_ns = 0
    return sorted(t.spans, key=lambda span: span.end_ns)


def test_one_more_span_reads_as_little_of_a_long_trace_as_of_a_short_one(collector, monkeypatch):
    read, real = [], rows.to_spans
    monkeypatch.setattr(rows, "to_spans", lambda table: read.append(len(table)) or real(table))
    counts = []
    for turns in (20, 200):
        *first, last = daemon(turns)
        add(collector, first)
        read.clear()
        add(collector, [last])
        counts.append(sum(read))
    assert counts[0] == counts[1] < 30


def test_the_bill_is_exact_and_reports_say_what_lags(collector):
    assert deliver(collector, in_batches(daemon(8), 2)) >= 10
    assert store_caveats(collector.query) == []
    *first, last = daemon(3)
    add(collector, first)
    add(collector, [last])
    [caveat] = store_caveats(collector.query)
    assert caveat.startswith("for 1 run still growing, calls, tokens and costs are current")


def test_a_command_leaves_nothing_outdated(store):
    spans = daemon(8)
    store.mkdir()
    with closing(Store(store, has_collector=True)) as collector:
        add(collector, spans[:-2])
        add(collector, spans[-2:])
        assert store_caveats(collector.query)
    assert "outdated_runs" not in connect(store).doctor()["check"]


@pytest.mark.parametrize("form", ["genai", "openinference"])
def test_conversations(collector, form):
    requests = conversations.Conversations(form=form).requests(2, 8, 2, 4)
    assert deliver(collector, (decode(r.SerializeToString()).spans for r in requests)) >= 8


def test_spans_that_arrive_while_a_long_trace_is_attributed_again_are_kept(collector, monkeypatch):
    def with_more_spans(*arguments):
        add(collector, spans[-2:])
        return real(*arguments)

    spans, real = daemon(10), workers.attribute_apart
    monkeypatch.setattr(outdated, "_BATCH_SPANS", 5)
    add(collector, spans[:-4])
    add(collector, spans[-4:-2])
    with monkeypatch.context() as patch:
        patch.setattr(workers, "attribute_apart", with_more_spans)
        assert collector.refresh() == "growth"
    assert_same_bill(collector, spans)
    assert (collector.refresh(), collector.refresh()) == ("growth", None)
    assert_same_facts(collector, spans)


def repeated(spans, times):
    """One trace that holds these spans several times over, an hour apart and with new ids."""
    requests = (step.request for run in attribute(spans) for step in run.steps if step.request)
    response_ids = {request.response_id for request in requests} - {None}
    for n in range(times):
        for span in sorted(copy.deepcopy(spans), key=lambda span: span.end_ns):
            text = json.dumps([span.attributes, span.events])
            for response_id in response_ids:
                text = text.replace(response_id, f"{response_id}{n}")
            span.attributes, span.events = json.loads(text)
            span.trace_id, span.span_id = "1" * 32, f"{n}{span.span_id[1:]}"
            span.parent_span_id = span.parent_span_id and f"{n}{span.parent_span_id[1:]}"
            for link in span.links:
                link |= {"trace_id": span.trace_id, "span_id": f"{n}{link['span_id'][1:]}"}
            span.start_ns += n * 3600 * 10**9
            span.end_ns += span.end_ns and n * 3600 * 10**9
            yield span


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", sorted(file.parent.name for file in RECORDINGS.glob("*/traces.otlp.jsonl"))
)
def test_each_framework_in_a_trace_that_goes_on(collector, name):
    spans = list(repeated(recorded_spans(name), 3))
    first = len(spans) * 2 // 3
    deliver(collector, [spans[:first], *in_batches(spans[first:], len(spans) // 12 + 1)])


@pytest.mark.slow
@settings(max_examples=settings.default.max_examples // 4)
@given(generated.spans(), st.data())
def test_generated_runs(spans, data):
    with closing(Store(None, has_collector=True)) as store:
        deliver(store, data.draw(generated.deliveries(spans)))
