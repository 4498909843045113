"""Scores from the shim, the client and the command."""

import pytest

import hoptrace as shim
from hoptrace_analysis.findings.scores import is_lower_better
from hoptrace_collector import HoptraceError, connect
from support.processes import collector, hoptrace, report
from support.stores import fill
from support.teams import call, run_of


@pytest.fixture
def team(store):
    t = run_of(0, planner=[call()], writer=[call()])
    return t, fill(store, t.spans)


def standing(db):
    return db.sql("select agent, step_id, value, comment from scores order by scored_at").rows()


def books(db):
    return db.runs().drop("spans").rows(), db.agents().rows(), db.handoffs().rows()


def test_a_late_score_changes_no_figure_and_a_later_one_replaces_it(team):
    t, db = team
    step, before = t.spans[2].span_id, books(db)
    db.score("helpful", 0, run_id=t.id[:6], comment="key sk-abcdefghijklmnopqrstuvwxyz123456")
    db.score("helpful", 0.2, run_id=t.id, agent="writer")
    given = db.score("helpful", 0.3, span_id=step)
    assert (given["run_id"], given["agent"]) == (t.id, "planner")
    assert standing(db) == [
        (None, None, 0, "key [redacted]"),
        ("writer", None, 0.2, None),
        ("planner", step, 0.3, None),
    ]
    db.score("helpful", 1, run_id=t.id)
    db.score("helpful", 1, run_id=t.id, agent="writer")
    assert db.postmortem().symptom == "planner scored 0.3 on helpful"
    db.score("helpful", 0.9, span_id=step)
    assert [value for _, _, value, _ in standing(db)] == [1, 1, 0.9]
    assert (db.postmortem().symptom, books(db)) == (None, before)


def test_the_shim_scores_a_step_before_or_after_its_run_arrives(traced, store):
    t = run_of(0, planner=[call()], writer=[call()])
    step = t.spans[2].span_id
    shim.score("grounded", 0.1, run_id=t.id, span_id=step.upper(), comment="No source.")
    assert (traced().runs().height, traced().scores().height) == (0, 0)
    assert standing(fill(store, t.spans)) == [("planner", step, 0.1, "No source.")]


def test_the_command_with_and_without_a_collector(team, store):
    t, _ = team
    shown = hoptrace("score", "thumbs", "-1", "--run", t.id[:8], "--store", store).stdout
    assert shown == f"Scored run {t.id[:8]}: thumbs -1\n"
    with collector(store) as server:
        [given] = report("score", "clear", "0.5", "--span", t.spans[1].span_id, "--store", store)
        connect(server.url).score("toxicity", 0.1, run_id=t.id, agent="writer")
    assert given["agent"] == "planner"
    rows = [(r["agent"], r["name"], r["low"]) for r in report("scores", "--store", store)]
    assert rows == [(None, "thumbs", 1), ("planner", "clear", 0), ("writer", "toxicity", None)]


def test_the_worst_run_depends_on_which_way_is_better(store):
    traces = [run_of(n * 10, writer=[]) for n in range(2)]
    db = fill(store, *(t.spans for t in traces))
    for n, t in enumerate(traces):
        for name in ("helpful", "toxicity"):
            db.score(name, n, run_id=t.id)
    assert db.scores().select("name", "worst_run_id").rows() == [
        ("helpful", traces[0].id),
        ("toxicity", traces[1].id),
    ]
    assert db.scores(since="2026-12-01T00:00:05")["mean"].to_list() == [1, 1]


def test_a_mistaken_score_is_refused(team):
    t, db = team
    mistakes = [
        (("helpful", 1), {}, "nothing to score"),
        (("helpful", 1), {"run_id": "ffff"}, "no run has an id"),
        (("helpful", 1), {"span_id": "ffff"}, "is no span's id"),
        (("helpful", 1), {"run_id": t.id, "agent": "writr"}, "did you mean 'writer'"),
        (("helpful", 1), {"span_id": t.spans[1].span_id, "agent": "writer"}, "is not writer's"),
        (("helpful", float("nan")), {"run_id": t.id}, "not a finite number"),
        (("helpful", "good"), {"run_id": t.id}, "cannot record"),
        ((" ", 1), {"run_id": t.id}, "needs a name"),
    ]
    for arguments, options, cause in mistakes:
        with pytest.raises(HoptraceError, match=cause):
            db.score(*arguments, **options)
    assert standing(db) == []


def test_which_names_are_of_faults():
    faults = "toxicity Toxicity.judge2 hallucinationRate PII_RISK harmful bias cost_usd tool-errors"
    virtues = "harmless harmony pharma unbiased non-toxic nontoxic error_free cost_efficiency brisk"
    assert list(filter(is_lower_better, f"{faults} {virtues}".split())) == faults.split()
