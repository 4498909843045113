"""The analysis version is raised whenever the facts change. Otherwise stores keep stale facts.

digests.json has a digest of each recording's facts, and the version that produced them. After you
raise `pipeline.VERSION` or add a recording, update it with `make record-facts`.
"""

import hashlib
import json
import sys
from pathlib import Path

from hoptrace._pricing import price_file
from hoptrace_analysis import facts
from hoptrace_analysis.attribution import pipeline
from hoptrace_analysis.facts import views
from hoptrace_collector.importers import reader

HERE = Path(__file__).parent
DIGESTS = HERE / "digests.json"
INPUTS = {
    **{file.parent.name: file for file in HERE.parents[1].glob("recordings/*/traces.otlp.jsonl")},
    # The framework recordings have no findings, so these are the shim's spans of planted faults.
    "faulty_runs": HERE / "faulty_runs.otlp.jsonl.gz",
}
# Fixed rates, so that a new release of the price list changes no digest.
PRICES = price_file.read('models."*" = {input = 2, output = 8, cache_read = 0.5, cache_write = 3}')
RAISE_IT = "these facts changed, so raise VERSION in attribution/pipeline.py"


def digest(value):
    # Rounded, because Python versions sum floats differently in the last bits.
    rounded = json.loads(json.dumps(value), parse_float=lambda text: f"{float(text):.9g}")
    return hashlib.sha256(json.dumps(rounded).encode()).hexdigest()[:16]


def digest_of_facts(file):
    spans = [span for part in reader.read(file) for span in part]
    tables = facts.tabulate(pipeline.attribute(spans, PRICES))
    return digest({name: sorted(map(digest, table.to_pylist())) for name, table in tables.items()})


def current_digests():
    columns = {table.name: [f"{c.name} {c.type}" for c in table.schema] for table in facts.TABLES}
    layout = digest([sorted(columns.items()), views.statements()])
    return {"(tables and views)": layout} | {
        name: digest_of_facts(file) for name, file in sorted(INPUTS.items())
    }


def changed_without_a_new_version(digests):
    recorded = json.loads(DIGESTS.read_text())
    if recorded["version"] < pipeline.VERSION:
        return []
    return [name for name, old in recorded["digests"].items() if digests.get(name, old) != old]


def test_the_facts_are_those_recorded_for_this_version():
    digests = current_digests()
    assert changed_without_a_new_version(digests) == [], RAISE_IT
    expected = {"version": pipeline.VERSION, "digests": digests}
    assert json.loads(DIGESTS.read_text()) == expected, "run `make record-facts`"


def test_a_change_to_the_analysis_is_noticed(monkeypatch):
    monkeypatch.setitem(pipeline.STAGES, "self_time", lambda run, inputs: None)
    digests = {"faulty_runs": digest_of_facts(INPUTS["faulty_runs"])}
    assert changed_without_a_new_version(digests) == ["faulty_runs"]


if __name__ == "__main__":
    current = current_digests()
    if changed := changed_without_a_new_version(current):
        sys.exit(f"{RAISE_IT}: {', '.join(changed)}")
    DIGESTS.write_text(
        json.dumps({"version": pipeline.VERSION, "digests": current}, indent=1) + "\n"
    )
