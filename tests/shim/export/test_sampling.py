"""A caller's decision not to sample drops nothing, unless the user has chosen a sampler."""

import pytest

from hoptrace_collector import connect
from support.processes import script

PROGRAM = """
    import hoptrace
    from opentelemetry import context, propagate, trace
    from opentelemetry.sdk.trace import TracerProvider, sampling

    {setup}
    for number, flags in enumerate(("00", "01"), 1):
        parent = {{"traceparent": f"00-{{number:032x}}-{{number:016x}}-{{flags}}"}}
        with {enter}, hoptrace.agent(f"flags-{{flags}}"), hoptrace.llm("gpt-4.1") as call:
            call.usage(input_tokens=1000, output_tokens=0)
"""
SERVER_SPAN = "trace.get_tracer('web').start_as_current_span('POST /', propagate.extract(parent))"


@pytest.mark.parametrize("enter", ["hoptrace.receive(parent)", SERVER_SPAN])
@pytest.mark.parametrize(
    "setup", ["hoptrace.init()", "trace.set_tracer_provider(TracerProvider())"]
)
def test_an_unsampled_callers_run_is_kept(tmp_path, setup, enter):
    script(tmp_path, PROGRAM.format(setup=setup, enter=enter))
    db = connect(tmp_path / ".hoptrace")
    assert db.runs(run=f"{1:032x}").select("status", "cost_usd").rows() == [("ok", 0.002)]
    assert "sampled" not in db.doctor()["check"]


@pytest.mark.parametrize(
    ("setup", "environment"),
    [
        ("hoptrace.init()", {"OTEL_TRACES_SAMPLER": "parentbased_always_on"}),
        ("trace.set_tracer_provider(TracerProvider(sampling.ParentBasedTraceIdRatio(0.5)))", {}),
    ],
)
def test_a_chosen_sampler_is_followed_and_doctor_says_so(tmp_path, setup, environment):
    script(tmp_path, PROGRAM.format(setup=setup, enter=SERVER_SPAN), **environment)
    db = connect(tmp_path / ".hoptrace")
    assert db.sql("select agent from calls")["agent"].to_list() == ["flags-01"]
    assert "sampled" in db.doctor()["check"]
