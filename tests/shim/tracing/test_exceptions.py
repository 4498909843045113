"""How an exception ends a span: as a failure, or as a framework's control flow."""

import sys
import traceback

import pytest

import hoptrace
from support.agents import act
from support.stores import spans


def exception(module, name, base=Exception):
    return type(name, (base,), {"__module__": module})


INTERRUPT = exception("langgraph.errors", "GraphInterrupt")


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (exception("langgraph.errors", "ParentCommand")(), "ok"),
        (exception("pydantic_ai.exceptions", "ModelRetry")(), "ok"),
        (INTERRUPT(), "paused"),
        (exception("app", "NeedsApproval", INTERRUPT)(), "paused"),
        (ExceptionGroup("tasks", [INTERRUPT()]), "paused"),
        (ExceptionGroup("tasks", [INTERRUPT(), KeyError()]), "error"),
        (exception("app", "Retry")(), "error"),
    ],
)
def test_control_flow_is_no_error_in_any_span_that_it_passes(traced, error, status):
    @hoptrace.tool
    def tool():
        raise error

    with pytest.raises(type(error)) as raised, hoptrace.run():
        act("outer", lambda: act("inner", tool))
    assert raised.value is error
    assert traced().runs()["status"].to_list() == [status]
    assert ("error" in traced().postmortem().findings["kind"]) == (status == "error")


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_the_frames_formatted_grow_linearly_with_the_agents_passed(traced, monkeypatch, is_wrapped):
    @hoptrace.agent
    def recurse(depth):
        try:
            return recurse(depth - 1) if depth else 1 / 0
        except ArithmeticError as error:
            if is_wrapped:
                raise ArithmeticError(depth) from error
            raise

    frames = []
    create = traceback.FrameSummary.__init__
    monkeypatch.setattr(
        traceback.FrameSummary, "__init__", lambda *a, **k: frames.append(create(*a, **k))
    )
    depth = sys.getrecursionlimit() // 5
    with pytest.raises(ArithmeticError):
        recurse(depth)
    assert len(frames) <= 3 * depth + 20
    assert "1 / 0" in spans(traced(), "invoke_agent recurse")[-1]["events"]
