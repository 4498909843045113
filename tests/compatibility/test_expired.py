"""The `hoptrace.expired` attribute is read and written as a released version did."""

import json

import pytest

from hoptrace_analysis import dialects
from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.model import (
    Call,
    MessageInfo,
    Role,
    StateAccess,
    Step,
    Usage,
    expired_format,
)
from hoptrace_analysis.model.span import Span
from support import stores
from support.processes import RELEASED

FOLDER = RELEASED / "expired_1"
ADK_SESSION = "6fd7e588-7b42-499b-823e-b27f81ffc858"
EVERY_KEY = (FOLDER / "every_key.json").read_text()


def span(letter, attributes=None):
    return Span("1" * 32, letter * 16, None, "s", 1, 2, attributes=attributes or {})


def as_json(value):
    return json.loads(json.dumps(value))


def test_expired_spans_give_the_facts_that_they_gave_then(store):
    db = stores.load(store, FOLDER / "spans.otlp.jsonl.gz")
    for query, rows in json.loads((FOLDER / "expected.json").read_text()).items():
        # That release did not yet take ADK's conversation id for the session.
        now = json.dumps(db.sql(query).rows()).replace(f'"{ADK_SESSION}"', "null")
        assert json.loads(now) == rows, query


def test_every_key_of_a_step_and_a_request_is_read_and_written_back():
    [step] = dialects.read(span("a", {"hoptrace.expired": EVERY_KEY}))
    request = step.request
    assert (step.role, step.fallback_role, step.recipient) == (Role.AGENT, Role.TOOL, "reader")
    assert step.message == MessageInfo(
        type="draft", schema_version="2", reply_to="m0", task_id="t1"
    )
    assert step.state_access == StateAccess(
        "write", "board", "notes", version="v3", based_on="v1", replaces="v2", is_rejected=True
    )
    assert request.usage == Usage(
        input=60, output=50, cache_read=40, cache_write=30, cache_write_1h=20, reasoning=10
    )
    assert (request.request_model, request.response_model) == ("gpt-4.1", "gpt-4.1-2025-04-14")
    stored = json.loads(EVERY_KEY)
    assert (
        as_json(expired_format.encode(expired_format.STEP, step)).items() >= stored["step"].items()
    )
    assert (
        as_json(expired_format.encode(expired_format.REQUEST, request)).items()
        >= stored["request"].items()
    )


def test_every_key_of_a_finding_is_read_and_written_back():
    [stored] = json.loads(EVERY_KEY)["findings"]
    steps = {letter * 16: Step(span(letter), 1, 2) for letter in "abcd"}
    calls = {"d" * 16: Call(steps["d" * 16], None)}
    finding = expired_format.decode_finding(stored, steps["a" * 16], steps, calls, KINDS)
    assert (finding.kind.name, finding.agent, finding.cause) == (
        "lost_update",
        "writer",
        steps["b" * 16],
    )
    assert expired_format.encode_finding(finding).items() >= stored.items()
    stored |= {"signature": "overwrote notes", "caused_by": ["loop", "planner", "goes round"]}
    finding = expired_format.decode_finding(stored, steps["a" * 16], steps, calls, KINDS)
    assert (finding.signature, finding.caused_by.agent) == ("overwrote notes", "planner")
    assert expired_format.encode_finding(finding) == stored


def test_every_role_has_a_stored_name():
    for name in Role.__annotations__:
        step = Step(span("a"), 1, 2, getattr(Role, name))
        stored = expired_format.encode(expired_format.STEP, step)
        assert expired_format.decode(expired_format.STEP, stored)["role"] is step.role


@pytest.mark.parametrize(
    "stored", [{"role": "KING"}, {"stage": -1}, {"tags": {"a": 1}}, {"message": ["draft"]}]
)
def test_a_value_of_the_wrong_type_is_rejected_by_name(stored):
    with pytest.raises(ValueError, match=f"has a {next(iter(stored))} of the wrong type"):
        expired_format.decode(expired_format.STEP, stored)
