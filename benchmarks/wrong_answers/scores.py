"""Stores labelled runs, asks hoptrace about each, and counts how often it is right."""

import json
import re
from collections import defaultdict

from hoptrace_analysis.reports.run.load_run import load_run
from hoptrace_analysis.reports.run.postmortem import build_postmortem
from hoptrace_analysis.reports.run.why import trace_in
from hoptrace_collector.client.query import open_query
from hoptrace_collector.client.scoring import build_score_span
from hoptrace_collector.client.sessions import open_session
from wrong_answers.spans import chat_spans, digest, team_spans

# τ-bench's tools that change its database. Only the labels use this, and hoptrace does not.
_WRITES = re.compile("book_|cancel_|update_|send_")


class Tally(defaultdict):
    """For each measure, whether each run that it applies to was right."""

    def __init__(self):
        super().__init__(list)

    def share(self, measure):
        return sum(self[measure]) / len(self[measure])

    def table(self):
        rows = (
            f"{measure:<72}{sum(hits):>4} of {len(hits):<4}{self.share(measure):>5.0%}"
            for measure, hits in sorted(self.items())
        )
        return "\n".join(rows)


def read_runs(paths):
    return [json.loads(line) for path in paths for line in path.read_text("utf-8").splitlines()]


def score_team_runs(store, runs):
    tally = Tally()
    _store(store, map(team_spans, runs), [run["id"] for run in runs if run["fault"]])
    with open_query(store) as query:
        for run in runs:
            loaded = load_run(query, digest(run["id"], length=32))
            report = build_postmortem(query, loaded)
            _score_why(tally, run, loaded.run, lambda quote, r=loaded: trace_in(query, r, quote))
            if run["fault"]:
                _score_faulty(tally, run, loaded.run, report)
            else:
                tally["healthy runs with no finding"].append(report.findings.is_empty())
    return tally


def _score_why(tally, run, attributed, why):
    control, fault = run["control"], run["fault"]
    origin = why(control["quote"]).origin or {}
    is_request = control["step"] == "request"
    source = digest(run["id"], control["step"])
    is_right = origin.get("kind") == "request" if is_request else origin.get("span_id") == source
    tally["why, right fact: its source step"].append(is_right)
    first = _first_with(control["quote"], attributed)
    is_right = first is not None and (
        first.parent is None if is_request else first.ref[1] == source
    )
    tally["why, right fact: baseline, the first span with the text"].append(is_right)
    if fault:
        origin = why(fault["quote"]).origin or {}
        is_right = origin.get("agent") == fault["agent"] and origin["kind"] != "request"
        tally["why, wrong claim: the right agent"].append(is_right)
        first = _first_with(fault["quote"], attributed)
        is_right = first is not None and first.turn.agent == fault["agent"]
        tally["why, wrong claim: baseline, the first span with the text"].append(is_right)


def _first_with(quote, run):
    escaped = json.dumps(quote)[1:-1]
    root = run.steps[0]
    if escaped in root.span.attributes["gen_ai.input.messages"]:
        return root
    texts = ((step, "".join(map(str, step.span.attributes.values()))) for step in run.steps)
    return min((s for s, text in texts if quote in text or escaped in text), key=_end, default=None)


def _end(step):
    return step.end


def _score_faulty(tally, run, attributed, report):
    def span_ids(steps):
        return {digest(run["id"], step + end) for step in steps for end in ("", "?")}

    errors = run.get("errors") or []
    grave = span_ids([run["fault"]["step"], *(each["step"] for each in errors if each["grave"])])
    wrong = grave | span_ids(each["step"] for each in errors)
    flagged = set(report.findings["cause_span_id"])
    tally["findings, bad runs with one at a gravely wrong step"].append(bool(flagged & grave))
    tally["findings, flagged steps of bad runs that are wrong"] += (s in wrong for s in flagged)
    if run["fault"]["kind"] in ("invented", "ignored_failure"):
        tally["findings, invented facts and ignored failures found"].append(bool(flagged & grave))
    _score_suspects(tally, attributed, report, wrong)


def _score_suspects(tally, attributed, report, wrong):
    ranked = report.suspects["span_id"].to_list()
    calls = [call.step.span.span_id for call in reversed(attributed.calls) if call.request]
    tally["suspects, the first is a wrong step"].append(ranked[0] in wrong)
    tally["suspects, the first: baseline, the last model call"].append(calls[0] in wrong)
    tally["suspects, top three have a wrong step"].append(not wrong.isdisjoint(ranked[:3]))
    tally["suspects, top three: baseline, the last three"].append(not wrong.isdisjoint(calls[:3]))
    confidence = report.suspects["confidence"][0]
    tally[f"suspects, with {confidence} confidence the first is right"].append(ranked[0] in wrong)


def score_tau_bench(store, path):
    """`path` is a file of τ-bench's results. A run's wrong steps are its unexpected writes."""
    logs = {f"{log['task_id']}.{log['trial']}": log for log in json.loads(path.read_text("utf-8"))}
    names = {m["name"] for log in logs.values() for m in log["traj"] if m["role"] == "tool"}
    tools = [{"name": name} for name in sorted(names)]
    failed = [name for name, log in logs.items() if log["reward"] != 1]
    _store(store, (chat_spans(name, log["traj"], tools) for name, log in logs.items()), failed)
    tally = Tally()
    with open_query(store) as query:
        for name, log in logs.items():
            loaded = load_run(query, digest(name, length=32))
            report = build_postmortem(query, loaded)
            if name not in failed:
                tally["solved runs with no finding"].append(report.findings.is_empty())
                continue
            tally["unsolved runs with a finding"].append(not report.findings.is_empty())
            if wrong := {digest(name, str(position)) for position in _unexpected_writes(log)}:
                _score_suspects(tally, loaded.run, report, wrong)
    return tally


def _unexpected_writes(log):
    expected = [(each["name"], each["kwargs"]) for each in log["info"]["task"]["actions"]]
    for position, message in enumerate(log["traj"]):
        for call in (each["function"] for each in message.get("tool_calls") or ()):
            action = call["name"], json.loads(call["arguments"])
            if _WRITES.match(call["name"]) and action not in expected:
                yield position


def _store(store, runs, low_scored):
    """Store the runs, and give some of them a low score with no comment."""
    with open_session(store, create=True) as session:
        session.add([span for spans in runs for span in spans])
    with open_query(store) as query:
        ids = (digest(name, length=32) for name in low_scored)
        scores = [build_score_span(query, "right", 0, id_, None, None, None)[0] for id_ in ids]
    with open_session(store) as session:
        session.add(scores)
