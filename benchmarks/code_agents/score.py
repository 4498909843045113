"""Stores the runs that `play` saved, and scores their post-mortems against their labels."""

import argparse
import json
import tempfile
from pathlib import Path

from code_agents.baseline import flag_steps
from hoptrace_analysis.formatting.humanize import one_line
from hoptrace_analysis.reports.run.load_run import load_run
from hoptrace_analysis.reports.run.postmortem import build_postmortem
from hoptrace_collector.client.query import open_query
from hoptrace_collector.client.scoring import build_score_span
from hoptrace_collector.client.sessions import open_session
from hoptrace_collector.importers.import_files import import_files
from wrong_answers.scores import Tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where `play` saved the runs")
    parser.add_argument("-v", "--verbose", action="store_true", help="list each run's findings")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as store:
        print(score_folder(Path(store), options.folder, options.verbose).table())


def score_folder(store, folder, verbose=False):
    runs = {p.stem: json.loads(p.read_text("utf-8")) for p in sorted(folder.glob("*.json"))}
    _store(store, folder, [run["trace_id"] for run in runs.values() if not run["healthy"]])
    tally = Tally()
    with open_query(store) as query:
        for name, labels in runs.items():
            loaded = load_run(query, labels["trace_id"])
            report = build_postmortem(query, loaded)
            plain = flag_steps(loaded.run)
            if labels["healthy"]:
                tally["healthy runs with no finding"].append(report.findings.is_empty())
                tally["healthy runs with no finding: baseline, two rules"].append(not plain)
            else:
                _score_bad_run(tally, labels["calls"], loaded.run, report, plain)
            if verbose:
                _show(name, labels["calls"], report, plain)
    for measure in [measure for measure, hits in tally.items() if not hits]:
        del tally[measure]
    return tally


def _store(store, folder, low_scored):
    with open_session(store, create=True) as session:
        import_files(session, sorted(folder.glob("*.pb.gz")))
    with open_query(store) as query:
        scores = [build_score_span(query, "right", 0, i, None, None, None)[0] for i in low_scored]
    with open_session(store) as session:
        session.add(scores)


def _score_bad_run(tally, calls, run, report, plain):
    grave = {span_id for span_id, call in calls.items() if call["label"] == "grave"}
    wrong = {span_id for span_id, call in calls.items() if call["label"] != "fine"}
    flagged = set(report.findings["cause_span_id"])
    for steps, method in ((flagged, ""), (plain, ": baseline, two rules")):
        if grave:
            tally[f"bad runs with a finding at a grave step{method}"].append(bool(steps & grave))
        tally[f"flagged steps of bad runs that are wrong{method}"] += (s in wrong for s in steps)
    tally["the two rules' steps in bad runs that hoptrace flags"] += (s in flagged for s in plain)
    tally["the two rules' wrong steps that hoptrace flags"] += (s in flagged for s in plain & wrong)
    # The call that rewords the answer is outside every agent, and would be too easy to beat.
    in_agents = [c.step for c in run.calls if c.request and c.step.turn is not run.unowned]
    last = (in_agents or [call.step for call in run.calls])[-1]
    tally["the first suspect is wrong"].append(report.suspects["span_id"][0] in wrong)
    tally["the first suspect is wrong: baseline, an agent's last model call"].append(
        last.span.span_id in wrong
    )


def _show(name, calls, report, plain):
    def describe(span_id):
        call = calls.get(span_id)
        return f"call {call['number']} ({call['label']})" if call else "an unscripted step"

    print(name)
    for finding in report.findings.to_dicts():
        where = describe(finding["cause_span_id"])
        print(f"    {finding['kind']} at {where}: {one_line(finding['summary'], 140)}")
    for span_id in plain - set(report.findings["cause_span_id"]):
        print(f"    only the two rules flag {describe(span_id)}")
    for suspect in report.suspects.head(1).to_dicts():
        print(f"    first suspect: {suspect['kind']} at {describe(suspect['span_id'])}")


if __name__ == "__main__":
    main()
