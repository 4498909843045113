"""Wrong answers, in runs that the rules were tuned on."""

from pathlib import Path

import pytest

import wrong_answers
from support.stores import load
from wrong_answers.scores import read_runs, score_team_runs

pytestmark = pytest.mark.slow

TUNING = Path(wrong_answers.__file__).parent / "runs" / "tuning"


def test_the_rules_do_not_get_worse(store):
    tally = score_team_runs(store, read_runs([TUNING / "teams_1.jsonl", TUNING / "agents_1.jsonl"]))
    assert tally.share("why, wrong claim: the right agent") >= 0.85
    assert tally.share("why, right fact: its source step") >= 0.9
    assert tally.share("findings, invented facts and ignored failures found") >= 0.6
    assert tally.share("findings, flagged steps of bad runs that are wrong") >= 0.9
    assert tally.share("healthy runs with no finding") >= 0.85
    baseline = tally.share("suspects, the first: baseline, the last model call")
    assert tally.share("suspects, the first is a wrong step") > baseline + 0.15


@pytest.mark.parametrize("version", ["1.9.2", "1.26.0"])
@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("failed_delegate", ["ignored_failure"]),
        ("typed_figures", ["no_evidence", "no_evidence"]),
        ("from_memory", ["no_evidence"]),
        ("researched", []),
        ("computed", []),
    ],
)
def test_an_agent_that_writes_code(store, version, case, expected):
    """Recorded from smolagents and its OpenInference instrumentor, with a scripted model."""
    db = load(store, Path(__file__).parent / "smolagents" / f"{version}_{case}.pb.gz")
    findings = db.postmortem().findings
    assert findings["kind"].to_list() == expected
    assert set(findings["cause_span_id"]) <= set(db.sql("from calls")["span_id"])


@pytest.mark.parametrize(("case", "expected"), [("from_memory", ["no_evidence"]), ("puzzle", [])])
def test_a_final_answer_whose_result_was_not_recorded_is_no_evidence(store, case, expected):
    """These runs also have planning calls, and a last call that rewords the answer."""
    db = load(store, Path(__file__).parent / "smolagents" / f"1.12.0_{case}.pb.gz")
    assert db.postmortem().findings["kind"].to_list() == expected
