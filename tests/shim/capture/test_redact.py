"""Secrets and withheld content never leave the process."""

import json

import pydantic
import pytest
from opentelemetry import trace

import hoptrace
from hoptrace._capture.serialize import MAX_CHARS, capture
from support.agents import think
from support.stores import counts, handoffs

KEY = "sk-" + "a1B2" * 10


def all_stored_text(db):
    return str(db.sql("from spans").rows())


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
        ("Cookie: sid=opaque; theme=dark", "opaque"),
        ('{"Set-Cookie": "sid=opaque"}', "opaque"),
        ('{"private_key": "opaque"}', "opaque"),
        ("{'Ocp-Apim-Subscription-Key': 'opaque'}", "opaque"),
        ('{"authorization": {"scheme": "x", "value": ["opaque"]}, "n": 1}', "opaque"),
        ('{"authorization": 90210}', "90210"),
    ],
    ids=lambda value: value[:12],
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
def test_ordinary_text_is_not_masked(text):
    assert capture("v", text)["v"] == text


def trace_everywhere(text):
    """Put `text` in arguments, state, a message, an error and another library's span."""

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
    trace_everywhere(f"Ada, 555-0100, {KEY}")
    stored = all_stored_text(traced())
    assert ("A., [redacted], [redacted]" in stored, "Ada" in stored, KEY in stored) == (
        True,
        False,
        False,
    )


@pytest.mark.warns
def test_text_is_withheld_if_a_rule_fails(traced, store, caplog):
    hoptrace.init(store=store, redact=lambda text: 1 / 0)
    trace_everywhere("confidential")
    assert "confidential" not in all_stored_text(traced())
    assert len(caplog.records) == 1


def test_attribution_works_without_content(traced, store):
    hoptrace.init(store=store, capture_content=False)
    trace_everywhere("confidential")
    db = traced()
    assert "confidential" not in all_stored_text(db)
    assert counts(db) == {"sender>receiver message": 1, "sender>receiver state": 1}
    row = handoffs(db)["sender>receiver message"]
    assert (row["payload_bytes"], row["cost_usd"], db.runs()["status"].item()) == (
        12,
        0.002,
        "error",
    )


def test_state_keys_and_tags_named_like_secrets_are_masked(traced):
    with hoptrace.run(tags={"api_key": "confidential"}):
        hoptrace.State()["db_password"] = "confidential"
    assert "confidential" not in all_stored_text(traced())


def test_a_field_that_pydantic_hides_is_masked():
    class Account(pydantic.BaseModel):
        name: str
        pin: str = pydantic.Field(exclude=True)
        hint: str = pydantic.Field(repr=False)

    captured = json.loads(capture("v", Account(name="ada", pin="1234", hint="birthday"))["v"])
    assert captured == {"name": "ada", "pin": "[redacted]", "hint": "[redacted]"}


def test_without_content_only_known_labels_of_other_libraries_are_kept(traced, store):
    hoptrace.init(store=store, capture_content=False)
    content = dict.fromkeys(("mcp.response.value", "url.full", "x.note"), "confidential")
    labels = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1"}
    usage = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 0}
    attributes = content | labels | usage | {"x.salary": 90210}
    with trace.get_tracer("other").start_as_current_span("chat", attributes=attributes) as span:
        span.add_event("said confidential", content)
        span.set_status(trace.StatusCode.ERROR, "ValueError: confidential")
    assert json.loads(traced().sql("select attributes from spans").item()) == labels | usage
    assert "confidential" not in all_stored_text(traced())
    assert traced().runs()["cost_usd"].item() == 0.002


def test_without_content_a_guessed_key_is_a_digest_that_still_links(traced):
    class Board:
        def write(self, key, remark, source): ...
        def append(self, key, item): ...
        def read(self, name): ...

    class PlainBoard:
        def write(self, namespace, key, text, source): ...

    hoptrace.init(capture_content=False)
    board = hoptrace.Blackboard(Board())
    with hoptrace.run():
        with hoptrace.agent("a"):
            board.write("notes", "confidential", "chart")
            board.append("plan", "confidential")
            hoptrace.Blackboard(PlainBoard()).write("ward", "beds", "confidential", "chart")
        with hoptrace.agent("b"):
            board.read("plan")
            board.read("confidential")
    stored = all_stored_text(traced())
    assert ("confidential" in stored, "ward/beds" in stored) == (False, True)
    assert counts(traced()) == {"a>b state": 1}


def test_without_content_a_topic_is_never_guessed(traced):
    class Bus:
        def publish(self, summary, meta): ...
        def send(self, to, subject, body): ...
        def emit(self, topic, data): ...

    hoptrace.init(capture_content=False)
    bus = hoptrace.Bus(Bus(), "office")
    with hoptrace.agent("a"):
        bus.publish("confidential", {"language": "en"})
        bus.send("b", "confidential", "confidential")
        bus.emit("done", "confidential")
    assert "confidential" not in all_stored_text(traced())
    assert traced().messages()["topic"].to_list() == ["office", "office", "done"]


def test_without_content_a_violation_names_only_declared_fields(traced):
    class Ward(pydantic.BaseModel, extra="forbid"):
        ages: dict[str, int]
        beds: dict[int, int] = pydantic.Field(alias="Beds")

    class Hospital(pydantic.BaseModel):
        ward: Ward

    hoptrace.init(capture_content=False)
    ward = {"ages": {"confidential": "old"}, "Beds": {90210: "none"}, "confidential": 1}
    hoptrace.agent("a", accepts=Hospital)(lambda hospital: None)({"ward": ward})
    attributes = json.loads(traced().sql("select attributes from spans").item())
    assert attributes["hoptrace.input.breach"] == (
        "not a Hospital: ward.ages.*: int parsing; ward.Beds.*: int parsing; "
        "ward.*: extra forbidden"
    )
