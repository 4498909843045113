"""The signs in a result that a request was not carried out."""

from pathlib import Path

import wrong_answers
from hoptrace_analysis.text import setbacks
from wrong_answers.scores import read_runs

TUNING = Path(wrong_answers.__file__).parent / "runs" / "tuning"


def test_the_quick_test_passes_every_result_that_has_a_setback():
    runs = read_runs(sorted(TUNING.glob("*.jsonl")))
    steps = (step for run in runs for turn in run["turns"] for step in turn["steps"])
    results = {step["result"] for step in steps if len(step.get("result", "")) in range(1, 600)}
    spared = [result for result in results if not setbacks.may_have_any(result)]
    searches = setbacks.after_action, setbacks.after_lookup, setbacks.plain_reports
    assert len(spared) > len(results) / 3
    assert [result for result in spared if any(find(result, "") for find in searches)] == []
