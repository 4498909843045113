"""Sessions, users, environments, agents' names and failures, under every emitter's names."""

import pytest

from support.literal import Trace, ns, run_of
from support.processes import hoptrace
from support.stores import fill


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"gen_ai.conversation.id": "s"}, ("s", None, None)),
        ({"gen_ai.conversation.id": "generated", "session.id": "s"}, ("s", None, None)),
        (
            {"langfuse.session.id": "s", "langfuse.user.id": "u", "langfuse.environment": "e"},
            ("s", "u", "e"),
        ),
        (
            {"langsmith.metadata.thread_id": "s", "langsmith.metadata.user_id": "u"},
            ("s", "u", None),
        ),
        (
            {"ai.telemetry.metadata.sessionId": "s", "ai.telemetry.metadata.userId": 7},
            ("s", "7", None),
        ),
        (
            {"mlflow.trace.session": '"s"', "enduser.id": "u", "deployment.environment": "e"},
            ("s", "u", "e"),
        ),
    ],
)
def test_a_runs_labels(attributes, expected):
    t = Trace()
    t.agent("a", 0, 9, more=attributes)
    run = run_of(t)
    assert (run.session, run.user, run.environment) == expected


def test_the_environment_of_the_process():
    t = Trace()
    t.agent("a", 0, 9, resource={"deployment.environment.name": "prod"})
    assert run_of(t).environment == "prod"


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("writer_0b56d269-c5ff-4785-8bcf-aa1f058451e6", "writer"),
        ("writer (0b56d269c5ff47858bcfaa1f058451e6)", "writer"),
        ("writer step 12", "writer"),
        ("Chief Editor._execute_core", "Chief Editor"),
        ("Task._execute_core", "agent"),
        ("agent_run [writer]", "writer"),
        ("worker_2", "worker_2"),
        ("return 2", "return 2"),
    ],
)
def test_an_agents_name_is_what_people_call_it(given, name):
    t = Trace()
    t.agent(given, 0, 9)
    assert run_of(t).turns[0].agent == name


def test_the_numbered_events_of_a_beeai_agent_are_not_agents():
    t, kind = Trace("openinference.instrumentation.beeai"), {"openinference.span.kind": "AGENT"}
    t.span("agent.react.update-11", 1, 2, t.span("main", 0, 9, None, kind), kind)
    assert [turn.agent for turn in run_of(t).turns] == ["main"]


def test_an_early_crewai_task_is_named_for_its_agents_role():
    t = Trace()
    arguments = "{\"agent\": \"id=UUID('1') role='Analyst' goal='Count'\"}"
    t.span(
        "Task._execute_core",
        0,
        9,
        None,
        {"openinference.span.kind": "AGENT", "input.value": arguments},
    )
    assert run_of(t).turns[0].agent == "Analyst"


@pytest.mark.parametrize(
    ("at", "event", "attributes", "status"),
    [
        (9, {}, {}, "error"),
        (3, {"exception.escaped": True}, {}, "error"),
        (3, {}, {"langsmith.span.kind": "chain"}, "error"),
        (3, {}, {}, "ok"),
        (9, {}, {"output.value": "a fallback"}, "ok"),
    ],
)
def test_an_uncaught_exception_fails_a_span_whose_status_is_ok(at, event, attributes, status):
    t = Trace()
    fields = {"exception.type": "ValueError", "exception.message": "no"} | event
    root = t.span(
        "job",
        0,
        9,
        None,
        attributes,
        events=[{"name": "exception", "time_ns": ns(at), "attributes": fields}],
    )
    root.status_code = 1
    t.chat(1, 2, root)
    assert run_of(t).status == status


@pytest.mark.parametrize("key", ["langfuse.user.id", "enduser.id", "langsmith.metadata.user_id"])
def test_deleting_a_user_finds_any_span_that_names_them(store, key):
    t = Trace()
    t.tool("notify", 1, 2, t.agent("a", 0, 9, more={"user.id": "another"}), {key: "Zoë"})
    db = fill(store, t.spans)
    hoptrace("delete", "--user", "Zoë", "--store", store)
    assert db.runs().is_empty()
