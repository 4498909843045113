"""Cost and time add up for every run, in whatever order and however often its spans arrive."""

from contextlib import closing
from itertools import chain, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hoptrace_analysis import facts
from hoptrace_analysis.attribution.pipeline import attribute
from hoptrace_collector.otlp import encode
from hoptrace_collector.otlp.json import decode
from hoptrace_collector.store.database import Store
from support import generated

EXAMPLES = settings.default.max_examples


def in_order(table):
    return sorted(table.to_pylist(), key=repr)


@settings(max_examples=5 * EXAMPLES)
@given(generated.spans())
def test_cost_and_time_balance(spans):
    for run in attribute(spans):
        turns = [run.unowned, *run.turns]
        cost = pytest.approx(sum(call.cost_usd or 0 for call in run.calls))
        assert sum(call.cost_usd or 0 for turn in turns for call in turn.calls) == cost
        assert sum(handoff.cost.known_usd for handoff in run.handoffs) == cost

        critical_ns = sum(each.critical_ns for each in (*turns, *run.handoffs))
        assert critical_ns == run.end - run.start
        assert all(before.end == after.start for before, after in pairwise(run.critical_path))
        assert all(segment.start < segment.end for segment in run.critical_path)


@settings(max_examples=2 * EXAMPLES)
@given(generated.spans())
def test_downstream_cost_is_between_the_handoffs_cost_and_the_runs(spans):
    for run in attribute(spans):
        whole = sum(call.cost_usd or 0 for call in run.calls)
        for row, downstream in run.downstream_usd.items():
            own = sum(handoff.cost.known_usd for handoff in run.handoffs if handoff.key == row)
            assert own - 1e-12 <= (downstream or 0) <= whole + 1e-12


@settings(max_examples=2 * EXAMPLES)
@given(generated.spans(), st.data())
def test_order_and_repetition_change_nothing(spans, data):
    delivered = chain(*data.draw(generated.deliveries(spans)))
    assert facts.tabulate(attribute(delivered)) == facts.tabulate(attribute(spans))


@settings(max_examples=EXAMPLES // 2)
@given(generated.spans(), st.data())
@pytest.mark.slow
def test_ingesting_request_by_request_gives_the_same_facts(spans, data):
    with closing(Store(None)) as store:
        for request in data.draw(generated.deliveries(spans)):
            for body in encode.encode_requests(request):
                store.add(decode(body).spans)
            store.catch_up()
        for name, expected in facts.tabulate(attribute(spans)).items():
            stored = store.query(f"from internal.{name}", {}).select(expected.column_names)
            assert in_order(stored) == in_order(expected), name
        distinct = {(span.trace_id, span.span_id) for span in spans}
        assert store.query("from spans", {}).num_rows == len(distinct)
