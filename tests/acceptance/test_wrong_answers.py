"""A floor under the figures for wrong answers, on some of the runs that the rules were tuned on."""

from pathlib import Path

import wrong_answers
from wrong_answers.scores import read_runs, score_team_runs

TUNING = Path(wrong_answers.__file__).parent / "runs" / "tuning"


def test_the_rules_do_not_get_worse(store):
    tally = score_team_runs(store, read_runs([TUNING / "teams_1.jsonl", TUNING / "agents_1.jsonl"]))
    assert tally.share("why, wrong claim: the right agent") >= 0.85
    assert tally.share("why, right fact: its source step") >= 0.9
    assert tally.share("findings, invented facts and ignored failures found") >= 0.6
    assert tally.share("findings, flagged steps of bad runs that are wrong") >= 0.9
    assert tally.share("healthy runs with no finding") >= 0.9
    baseline = tally.share("suspects, the first: baseline, the last model call")
    assert tally.share("suspects, the first is a wrong step") > baseline + 0.15
