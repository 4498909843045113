"""The figures of an agent or a handoff depend only on the runs that it is in."""

import pytest

from support.stores import fill
from support.teams import HOUR, big_and_small, call, run_of, spans_of

WEEKS = "2026-12-01..2026-12-08", "2026-12-08..2026-12-15"
FIGURES = "subject", "metric", "before", "after", "change", "runs_before", "runs_after", "verdict"


def test_more_runs_of_one_agent_do_not_make_another_cheaper(store):
    db = fill(store, spans_of(big_and_small()))
    result = db.compare(*WEEKS)
    assert set(result.changes.filter(level="agent")["change"]) == {0}
    assert set(result.changes.filter(level="handoff")["change"]) == {0}
    assert result.summary.startswith(
        "The total cost rose $0.308, from $1.23 to $1.54. "
        "small moved most: +$0.308, through more runs. Cost per run fell 67%"
    )
    assert "because the mix of runs changed" in result.summary
    assert "big" not in result.summary
    assert result.cost_split.filter(agent="big")["change_usd"].item() == 0
    trends = db.trends(since="2026-12-01", until="2026-12-15")
    assert trends.changes.is_empty()
    assert trends.bill.select("agent", "change_usd", "runs_usd").rows() == [
        (None, 0.308, 0.308),
        ("small", 0.308, 0.308),
        ("big", 0, 0),
    ]


def test_other_runs_change_no_figure_of_an_agent_or_a_handoff(tmp_path):
    def own():
        for n in range(56):
            calls = [call(1000 + n * 37 % 100 + 2000 * (n >= 28))]
            yield run_of(n * 6 * HOUR, None, 1 + n // 28, ["b"] * (n % 5 == 0), a=calls, b=calls)

    others = [run_of(300 * HOUR + n, None, 9, ["c"], c=[call()]) for n in range(90)]
    alone = fill(tmp_path / "alone", spans_of(own()))
    together = fill(tmp_path / "together", spans_of([*own(), *others]))
    for report in (lambda db: db.compare(*WEEKS), lambda db: db.trends()):
        expected = report(alone).changes.filter(report(alone).changes["level"] != "run")
        assert expected.height
        assert set(expected.select(FIGURES).rows()) <= set(
            report(together).changes.select(FIGURES).rows()
        )
    for table in ("cost_split", "bill"):
        rows = [getattr(db.compare(*WEEKS), table).filter(agent="a") for db in (alone, together)]
        assert rows[0].rows() == rows[1].rows()


def test_a_run_counts_once_however_many_turns_and_messages_it_has(store):
    def make_run(n):
        trace = run_of(n * 12 * HOUR, a=[call()], b=[call()])
        root, first = trace.spans[:2]
        at = n * 12 * HOUR + 1
        trace.chat(at, at + 1, trace.agent("b", at, at + 1, root, links=[trace.send(at, first)]))
        if n % 2:
            trace.send(at, first, scope="hoptrace").attributes["hoptrace.message.to"] = "b"
        return trace

    changes = fill(store, spans_of(map(make_run, range(28)))).compare(*WEEKS).changes
    for subject in ("b", "a → b (message)"):
        rows = changes.filter(subject=subject)
        assert set(rows.select("runs_before", "runs_after").rows()) == {(14, 14)}
        assert rows.filter(metric="cost_usd")["after"].item() == pytest.approx(0.004)
