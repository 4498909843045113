"""The stored format of the `hoptrace.expired` attribute.

When a span's content is removed, this attribute keeps what the analysis had read from it. It is a
JSON object with up to four keys: `step`, `request`, `counts` and `findings`.

Stores and lakes hold these records, so the keys, the role names and the order of values in arrays
must never change. Each table below maps a stored key to the Python field that it fills, and only
the Python side may be renamed.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from hoptrace._pricing.usage import Iteration
from hoptrace_analysis.model import (
    Call,
    Coverage,
    Finding,
    FindingKind,
    MessageInfo,
    Placement,
    Problem,
    Role,
    StateAccess,
    Step,
    Usage,
)
from hoptrace_analysis.model.attributes import MAX_COUNT, parse_object
from hoptrace_analysis.model.span import EXPIRED, Span

_ROLES = {
    "OTHER": Role.OTHER,
    "AGENT": Role.AGENT,
    "MODEL": Role.MODEL,
    "TOOL": Role.TOOL,
    "SEND": Role.SEND,
    "RECEIVE": Role.RECEIVE,
    "PROCESS": Role.PROCESS,
    "JOIN": Role.JOIN,
    "STATE_READ": Role.STATE_READ,
    "STATE_WRITE": Role.STATE_WRITE,
    "SETTLE": Role.SETTLE,
    "SCORE": Role.SCORE,
    "SETUP": Role.SETUP,
    "RUNTIME": Role.RUNTIME,
    "COPY": Role.COPY,
}


class _Type(NamedTuple):
    """How a value is written and read. Any sender can set the attribute, so reading checks it."""

    decode: Callable[[Any], Any]
    encode: Callable[[Any], Any] = lambda value: value


Schema = Mapping[str, tuple[str, _Type]]


def _checked(kind: type, is_valid: Callable[[Any], bool] = lambda _: True) -> _Type:
    def decode(value: Any) -> Any:
        if type(value) is not kind or not is_valid(value):
            raise TypeError
        return value

    return _Type(decode)


def _optional(inner: _Type) -> _Type:
    return _Type(
        lambda value: None if value is None else inner.decode(value),
        lambda value: None if value is None else inner.encode(value),
    )


def _array(kind: type, /, **fields: _Type) -> _Type:
    """A named tuple, stored as an array in the order of `fields`."""

    def decode(values: Any) -> Any:
        pairs = zip(fields.items(), values, strict=True)
        return kind(**{name: field.decode(value) for (name, field), value in pairs})

    return _Type(decode, lambda value: [getattr(value, name) for name in fields])


_STRING, _FLAG = _checked(str), _checked(bool)
_TEXT = _optional(_STRING)
_COUNT = _optional(_checked(int, lambda count: 0 <= count <= MAX_COUNT))
_ROLE = _Type(_ROLES.__getitem__, {role: name for name, role in _ROLES.items()}.__getitem__)
_NAMES = _Type(lambda names: tuple(map(_STRING.decode, names)))
_TAGS = _checked(dict, lambda tags: all(type(value) is str for value in tags.values()))
_MESSAGE = _array(MessageInfo, type=_TEXT, schema_version=_TEXT, reply_to=_TEXT, task_id=_TEXT)
_STATE_ACCESS = _array(
    StateAccess,
    operation=_STRING,
    store=_TEXT,
    key=_TEXT,
    version=_TEXT,
    based_on=_TEXT,
    replaces=_TEXT,
    is_rejected=_FLAG,
)
_USAGE = _array(
    Usage,
    input=_COUNT,
    output=_COUNT,
    cache_read=_COUNT,
    cache_write=_COUNT,
    cache_write_1h=_COUNT,
    reasoning=_COUNT,
)
_ITERATION = _array(Iteration, model=_TEXT, usage=_USAGE)
_ITERATIONS = _Type(
    lambda each: tuple(map(_ITERATION.decode, each)), lambda each: [*map(_ITERATION.encode, each)]
)
_AMOUNTS = _checked(dict, lambda amounts: all(type(n) in (int, float) for n in amounts.values()))

STEP: Schema = {
    "role": ("role", _ROLE),
    "fallback_role": ("fallback_role", _optional(_ROLE)),
    "label": ("label", _TEXT),
    "agent": ("agent", _TEXT),
    "agent_version": ("agent_version", _TEXT),
    "turn_key": ("turn_key", _TEXT),
    "stage": ("stage", _COUNT),
    "task": ("task", _TEXT),
    "resumes": ("resumes", _FLAG),
    "transfers_to": ("transfers_to", _NAMES),
    "addressee": ("recipient", _TEXT),
    "message_id": ("message_id", _TEXT),
    "message": ("message", _optional(_MESSAGE)),
    "access": ("state_access", _optional(_STATE_ACCESS)),
    "input_size": ("input_size", _COUNT),
    "input_digest": ("input_digest", _TEXT),
    "error": ("error", _TEXT),
    "is_paused": ("is_paused", _FLAG),
    "session": ("session", _TEXT),
    "user": ("user", _TEXT),
    "tags": ("tags", _optional(_TAGS)),
    "placement": ("placement", _optional(_Type(Placement))),
    "coverage": ("coverage", _optional(_Type(Coverage))),
    "delegate": ("delegate", _TEXT),
    "conversation": ("conversation", _TEXT),
    "environment": ("environment", _TEXT),
    "follows": ("follows", _NAMES),
    "is_idle": ("is_idle", _FLAG),
}
REQUEST: Schema = {
    "usage": ("usage", _USAGE),
    "provider": ("provider", _TEXT),
    "asked_model": ("request_model", _TEXT),
    "answered_model": ("response_model", _TEXT),
    "response_id": ("response_id", _TEXT),
    "service_tier": ("service_tier", _TEXT),
    "reported_cost_usd": ("reported_cost_usd", _optional(_checked(float))),
    "is_cache_unknown": ("is_cache_unknown", _FLAG),
    "emitter": ("emitter", _STRING),
    "speed": ("speed", _TEXT),
    "region": ("region", _TEXT),
    "url": ("url", _TEXT),
    "units": ("units", _AMOUNTS),
    "iterations": ("iterations", _ITERATIONS),
    "unread": ("unread", _AMOUNTS),
    "is_replayed": ("is_replayed", _FLAG),
    "is_lookup": ("is_lookup", _FLAG),
    "is_total": ("is_total", _FLAG),
    "is_quoted": ("is_quoted", _FLAG),
}
# A finding also has `kind`, and span ids in `cause`, `evidence`, `wastes` and `better_usage`.
_QUOTED = re.compile(r"\(?“.*”\)?")  # A summary quotes content in these marks.
_FINDING: Schema = {
    "summary": ("summary", _STRING),
    "at_ns": ("at_ns", _checked(int)),
    "agent": ("agent", _TEXT),
    "fails_run": ("fails_run", _FLAG),
    "is_return": ("is_return", _FLAG),
    "is_astray": ("has_unknown_recipient", _FLAG),
    "is_prime": ("is_root_cause", _FLAG),
    "signature": ("signature", _STRING),
    "caused_by": (
        "caused_by",
        _optional(_array(Problem, kind=_STRING, agent=_STRING, signature=_STRING)),
    ),
}


def is_expired(span: Span) -> bool:
    return EXPIRED in span.attributes


def record_of(span: Span) -> dict[str, Any]:
    """The span's parsed `hoptrace.expired` record, which is empty if it has none."""
    return parse_object(span.attributes.get(EXPIRED))


def encode(schema: Schema, value: object, baseline: object = None) -> dict[str, Any]:
    """The stored form of a step or a request, without the fields that `baseline` has too."""
    return {
        key: kind.encode(getattr(value, field))
        for key, (field, kind) in schema.items()
        if baseline is None or getattr(value, field) != getattr(baseline, field)
    }


def decode(schema: Schema, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The stored values, by Python field name. Keys that a later release added are ignored."""
    fields = {}
    for key, (field, kind) in schema.items():
        if key in stored:
            try:
                fields[field] = kind.decode(stored[key])
            except (TypeError, ValueError, KeyError):
                raise ValueError(f"{EXPIRED} has a {key} of the wrong type") from None
    return fields


def encode_finding(finding: Finding) -> dict[str, Any]:
    better = {c.step.span.span_id: _USAGE.encode(each) for c, each in finding.better_usage.items()}
    return {
        "kind": finding.kind.name,
        **encode(_FINDING, replace(finding, summary=_QUOTED.sub("(expired)", finding.summary))),
        "cause": finding.cause.span.span_id,
        "evidence": [step.span.span_id for step in finding.evidence],
        "wastes": [call.step.span.span_id for call in finding.wasted_calls],
        **({"better_usage": better} if better else {}),
    }


def decode_finding(
    stored: Mapping[str, Any],
    step: Step,
    steps: Mapping[str, Step],
    calls: Mapping[str, Call],
    kinds: Mapping[str, FindingKind],
) -> Finding:
    """A finding that was stored on `step`. `steps` and `calls` are the run's, by span id."""
    return Finding(
        kind=kinds[stored["kind"]],
        step=step,
        cause=steps.get(stored["cause"], step),
        evidence=[steps[each] for each in stored["evidence"] if each in steps],
        wasted_calls=[calls[each] for each in stored["wastes"] if each in calls],
        better_usage={
            calls[span_id]: _USAGE.decode(usage)
            for span_id, usage in stored.get("better_usage", {}).items()
            if span_id in calls
        },
        **decode(_FINDING, stored),
    )
