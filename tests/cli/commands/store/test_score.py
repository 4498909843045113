"""Recording scores through the shim, the client and `hoptrace score`, and listing them."""

import pytest

import hoptrace as shim
from hoptrace_analysis.dialects.log_records import EVALUATION
from hoptrace_analysis.findings.scores import format_score, is_lower_better
from hoptrace_analysis.model.span import LOG_SCOPE
from hoptrace_collector import HoptraceError, connect
from support.literal import Trace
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


def test_scoring_again_keeps_the_comment_and_removing_brings_the_earlier_score_back(team, store):
    trace, db = team
    before = figures(db)
    db.score("helpful", 0.9, run_id=trace.id, comment="Clear.")
    db.score("helpful", 0.8, run_id=trace.id)
    assert current_scores(db) == [(None, None, 0.8, "Clear.")]
    db.score("helpful", 0.499, run_id=trace.id, comment="Wrong run.")
    listed = hoptrace("scores", "--run", trace.id, "--store", store).stdout
    assert "  0.499: Wrong run.\n  0.8 (replaced)\n  0.9 (replaced): Clear.\n" in listed

    shown = hoptrace("score", "helpful", "--remove", "--run", trace.id, "--store", store).stdout
    assert shown.endswith("helpful 0.499\nThe score that it had replaced, 0.8, counts again.\n")
    assert (current_scores(db), db.postmortem().symptom) == ([(None, None, 0.8, "Clear.")], None)
    assert [db.remove_score("helpful", run_id=trace.id)["value"] for _ in range(2)] == [0.8, 0.9]
    assert (current_scores(db), figures(db)) == ([], before)


def test_removing_a_score_that_is_not_there_lists_those_that_are(team):
    trace, db = team
    db.score("helpful", 1, run_id=trace.id, agent="writer")
    with pytest.raises(HoptraceError, match="whole run; the run has 'helpful' for agent writer"):
        db.remove_score("helpful", run_id=trace.id)


def test_a_removed_score_stays_removed_when_content_expires(team, store):
    trace, db = team
    step = trace.spans[2].span_id
    db.score("helpfl", 0, span_id=step, comment="Mistyped.")
    db.score("helpful", 0.7, span_id=step, comment="Fine.")
    db.remove_score("helpfl", span_id=step)
    hoptrace("prune", "--content-older-than", "1s", "--store", store)
    db.score("clear", 1, run_id=trace.id)
    assert current_scores(db) == [("planner", step, 0.7, None), (None, None, 1, None)]


def test_another_emitters_evaluation_can_be_removed(store):
    trace, judge = Trace(), Trace()
    reply = trace.chat(0, 1, trace.agent("writer", 0, 1))
    reply.attributes["gen_ai.response.id"] = "reply-1"
    rating = {"gen_ai.evaluation.name": "tone", "gen_ai.evaluation.score.value": 0.1}
    trace.span("evaluate", 2, 2, reply, rating)
    judge.span(EVALUATION, 3, 3, None, rating | {"gen_ai.response.id": "reply-1"}, scope=LOG_SCOPE)
    db = fill(store, trace.spans, judge.spans)
    assert len(current_scores(db)) == 2
    db.remove_score("tone", span_id=reply.span_id)
    db.remove_score("tone", run_id=trace.id)
    assert (current_scores(db), db.runs().height) == ([], 1)


@pytest.mark.parametrize(
    ("value", "spec", "shown"),
    [(0.499, ".2f", "0.499"), (0.4999999, "g", "0.4999999"), (0.504, ".2f", "0.50")],
)
def test_a_low_score_is_never_rounded_up_to_the_threshold(value, spec, shown):
    assert format_score(value, spec) == shown
