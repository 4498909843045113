"""What is captured, and what never leaves the process."""

import json
import threading

import pytest
from opentelemetry import trace

import hoptrace
from hoptrace._capture.serialize import MAX_CHARS, capture
from support.agents import think
from support.stores import counts, handoffs, spans

KEY = "sk-" + "a1B2" * 10


def everything(db):
    return str(db.sql("from spans").rows())


def test_a_cycle_is_marked():
    value = {"name": "loop"}
    value["self"] = value
    assert json.loads(capture("v", value)["v"]) == {"name": "loop", "self": "[cycle]"}


def test_depth_and_number_are_bounded_and_the_cut_is_marked():
    class Holder:
        def __init__(self, inner):
            self.lock, self.inner = threading.Lock(), inner

    nested = None
    for _ in range(100):
        nested = [nested]
    for value in (Holder(nested), list(range(10**6))):
        found = capture("v", value)
        assert (found["v.cut"], "v.size" in found, "[cut" in found["v"]) == (True, False, True)
        assert len(found["v"]) < MAX_CHARS + 10


def test_long_text_is_cut_and_keeps_its_true_size():
    found = capture("v", "x" * 5_000_000)
    assert (found["v.size"], found["v"][-5:], len(found["v"]) < MAX_CHARS + 10) == (
        5_000_000,
        "[cut]",
        True,
    )


def test_no_value_harms_the_call_or_is_harmed(traced):
    class Hostile:
        __slots__ = ()

        def __repr__(self):
            raise RuntimeError

        __str__ = __iter__ = __len__ = __repr__

        def __getattr__(self, name):
            raise RuntimeError

    numbers = iter([1, 2])
    odd = [Hostile(), numbers, "\ud800", 10**5000, float("nan"), b"\xff", {(1, 2): {3}}]
    assert hoptrace.agent("a")(lambda *values: len(values))(*odd) == 7
    assert list(numbers) == [1, 2]
    assert "<Hostile>" in spans(traced(), "invoke_agent a")[0]["attributes"]["hoptrace.input"]


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        (f"use {KEY}", KEY),
        (json.dumps({"text": f"line\n{KEY}"}), KEY),
        ("Authorization: Bearer abc.def-123456", "abc.def-123456"),
        ('{"api_key": "plainword"}', "plainword"),
        ("GET /v1?api_key=plainword123", "plainword123"),
        ("AKIA" + "ABCD1234" * 2, "ABCD1234"),
        ("x" * (MAX_CHARS - 10) + f" {KEY}", KEY[:8]),
        (json.dumps({"password": 'it"s-tail'}), "tail"),
        (json.dumps({"text": json.dumps({"client_secret": "inner"})}), "inner"),
        ('[["api_key","paired"]]', "paired"),
        ("ANTHROPIC_AUTH_TOKEN=unquoted", "unquoted"),
        ("Authorization: Basic dXNlcjpwdw==", "dXNlcjpwdw"),
        ("postgres://app:inurl@db/main", "inurl"),
        (f"?q=use%20{KEY}", KEY),
    ],
    ids=range(14),
)
def test_secrets_are_masked(text, secret):
    assert secret not in capture("v", text)["v"]


@pytest.mark.parametrize(
    "text",
    [
        "the bearer of responsibility",
        "The secret: patience.",
        "http://host:8080/a@b",
        '{"max_tokens": 100}',
        "risk-adjusted-return-on-capital",
    ],
)
def test_ordinary_text_is_not(text):
    assert capture("v", text)["v"] == text


def leak(text):
    @hoptrace.agent
    def sender(secret, board):
        board["note"] = secret
        with trace.get_tracer("another library").start_as_current_span("theirs") as span:
            span.set_attribute("input.value", secret)
            span.add_event("gen_ai.user.message", {"content": secret})
        with hoptrace.send(secret, to="receiver") as headers:
            return dict(headers)

    @hoptrace.agent
    def receiver(board):
        think()
        raise ValueError(board["note"])

    board = hoptrace.State()
    with pytest.raises(ValueError, match=text), hoptrace.receive(sender(text, board)):
        receiver(board)


def test_rules_apply_to_every_span_that_is_exported(traced, store):
    hoptrace.init(store=store, redact=[r"\d{3}-\d{4}", lambda text: text.replace("Ada", "A.")])
    leak(f"Ada, 555-0100, {KEY}")
    stored = everything(traced())
    assert ("A., [redacted], [redacted]" in stored, "Ada" in stored, KEY in stored) == (
        True,
        False,
        False,
    )


@pytest.mark.warns
def test_text_is_withheld_if_a_rule_fails(traced, store, caplog):
    hoptrace.init(store=store, redact=lambda text: 1 / 0)
    leak("confidential")
    assert "confidential" not in everything(traced())
    assert len(caplog.records) == 1


def test_without_content_the_books_still_work(traced, store):
    hoptrace.init(store=store, capture_content=False)
    leak("confidential")
    db = traced()
    assert "confidential" not in everything(db)
    assert counts(db) == {"sender>receiver message": 1, "sender>receiver state": 1}
    row = handoffs(db)["sender>receiver message"]
    assert (row["payload_bytes"], row["cost_usd"], db.runs()["status"].item()) == (
        12,
        0.002,
        "error",
    )


def test_a_secrets_name_masks_its_value_in_state_and_tags(traced):
    with hoptrace.run(tags={"api_key": "confidential"}):
        hoptrace.State()["db_password"] = "confidential"
    assert "confidential" not in everything(traced())
