"""Which steps are plumbing."""

from hoptrace_analysis.attribution.pipeline import attribute
from hoptrace_analysis.model import Role
from hoptrace_analysis.reports.run.plumbing import plumbing
from support.literal import Trace, run_of
from support.processes import RECORDINGS
from support.stores import recorded_spans


def test_a_span_is_judged_by_what_it_holds():
    trace = Trace()
    turn = trace.agent("a", 0, 10, trace.root(0, 10))
    call = trace.chat(0, 2, trace.span("wrapper", 0, 2, turn))
    trace.span("request", 0, 2, call)
    trace.span("passes on", 2, 2, turn, {"input.value": "Yes", "output.value": "Yes"})
    trace.span("guardrail", 2, 2, turn, {"input.value": "Yes", "output.value": "No"})
    trace.span("quick", 3, 3.001, turn)
    trace.span("failed", 3, 3.001, turn, error="Boom")
    trace.span("slow", 4, 6, turn)
    trace.tool("find", 9, 10, trace.span("slow wrapper", 6, 10, turn))
    hidden = {step.span.name for step in plumbing(run_of(trace))}
    assert hidden == {"wrapper", "request", "passes on", "quick"}


def test_no_recording_loses_a_turn_a_call_or_an_error():
    for path in RECORDINGS.glob("*/traces.otlp.jsonl"):
        for run in attribute(recorded_spans(path.parent.name)):
            hidden = plumbing(run)
            assert not any(s.starts_turn or s.error or s.role is Role.MODEL for s in hidden), path
            assert hidden.isdisjoint(call.step for call in run.calls), path
            assert hidden >= {s for s in run.steps if s.role is Role.RUNTIME and not s.error}, path
