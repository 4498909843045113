"""Recording scores through the shim, the client and `hoptrace score`, and listing them."""

import pytest

import hoptrace as shim
from hoptrace_analysis.findings.scores import is_lower_better
from hoptrace_collector import HoptraceError, connect
from support.processes import collector, hoptrace, report
from support.stores import fill
from support.teams import call, run_of


@pytest.fixture
def team(store):
    trace = run_of(0, planner=[call()], writer=[call()])
    return trace, fill(store, trace.spans)


def current_scores(db):
    return db.sql("select agent, step_id, value, comment from scores order by scored_at").rows()


def figures(db):
    return db.runs().drop("spans").rows(), db.agents().rows(), db.handoffs().rows()


def test_a_late_score_changes_no_figure_and_a_later_one_replaces_it(team):
    trace, db = team
    step, before = trace.spans[2].span_id, figures(db)
    db.score("helpful", 0, run_id=trace.id[:6], comment="key sk-abcdefghijklmnopqrstuvwxyz123456")
    db.score("helpful", 0.2, run_id=trace.id, agent="writer")
    recorded = db.score("helpful", 0.3, span_id=step)
    assert (recorded["run_id"], recorded["agent"]) == (trace.id, "planner")
    assert current_scores(db) == [
        (None, None, 0, "key [redacted]"),
        ("writer", None, 0.2, None),
        ("planner", step, 0.3, None),
    ]
    db.score("helpful", 1, run_id=trace.id)
    db.score("helpful", 1, run_id=trace.id, agent="writer")
    assert db.postmortem().symptom == "planner scored 0.3 on helpful"
    db.score("helpful", 0.9, span_id=step)
    assert [value for _, _, value, _ in current_scores(db)] == [1, 1, 0.9]
    assert (db.postmortem().symptom, figures(db)) == (None, before)


def test_the_shim_scores_a_step_before_or_after_its_run_arrives(traced, store):
    trace = run_of(0, planner=[call()], writer=[call()])
    step = trace.spans[2].span_id
    shim.score("grounded", 0.1, run_id=trace.id, span_id=step.upper(), comment="No source.")
    assert (traced().runs().height, traced().scores().height) == (0, 0)
    assert current_scores(fill(store, trace.spans)) == [("planner", step, 0.1, "No source.")]


@pytest.mark.slow
def test_score_command_with_and_without_a_collector(team, store):
    trace, _ = team
    shown = hoptrace("score", "thumbs", "-1", "--run", trace.id[:8], "--store", store).stdout
    assert shown == f"Scored run {trace.id[:8]}: thumbs -1\n"
    with collector(store) as server:
        [recorded] = report(
            "score", "clear", "0.5", "--span", trace.spans[1].span_id, "--store", store
        )
        connect(server.url).score("toxicity", 0.1, run_id=trace.id, agent="writer")
    assert recorded["agent"] == "planner"
    rows = [(r["agent"], r["name"], r["low"]) for r in report("scores", "--store", store)]
    assert rows == [(None, "thumbs", 1), ("planner", "clear", 0), ("writer", "toxicity", None)]


def test_the_worst_run_depends_on_whether_lower_is_better(store):
    traces = [run_of(n * 10, writer=[]) for n in range(2)]
    db = fill(store, *(trace.spans for trace in traces))
    for n, trace in enumerate(traces):
        for name in ("helpful", "toxicity"):
            db.score(name, n, run_id=trace.id)
    assert db.scores().select("name", "worst_run_id").rows() == [
        ("helpful", traces[0].id),
        ("toxicity", traces[1].id),
    ]
    assert db.scores(since="2026-12-01T00:00:05")["mean"].to_list() == [1, 1]


def test_an_invalid_score_is_rejected(team):
    trace, db = team
    invalid_scores = [
        (("helpful", 1), {}, "nothing to score"),
        (("helpful", 1), {"run_id": "ffff"}, "no run has an id"),
        (("helpful", 1), {"span_id": "ffff"}, "matches no span"),
        (("helpful", 1), {"run_id": trace.id, "agent": "writr"}, "did you mean 'writer'"),
        (
            ("helpful", 1),
            {"span_id": trace.spans[1].span_id, "agent": "writer"},
            "does not belong to writer",
        ),
        (("helpful", float("nan")), {"run_id": trace.id}, "not a finite number"),
        (("helpful", "good"), {"run_id": trace.id}, "cannot record"),
        ((" ", 1), {"run_id": trace.id}, "needs a name"),
    ]
    for arguments, options, cause in invalid_scores:
        with pytest.raises(HoptraceError, match=cause):
            db.score(*arguments, **options)
    assert current_scores(db) == []


def test_score_names_for_which_lower_is_better():
    lower_is_better = (
        "toxicity Toxicity.judge2 hallucinationRate PII_RISK harmful bias cost_usd tool-errors"
    )
    higher_is_better = (
        "harmless harmony pharma unbiased non-toxic nontoxic error_free cost_efficiency brisk"
    )
    assert (
        list(filter(is_lower_better, f"{lower_is_better} {higher_is_better}".split()))
        == lower_is_better.split()
    )
