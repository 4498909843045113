"""Capturing any value within limits, without changing it or raising."""

import json
import threading

import hoptrace
from hoptrace._capture.serialize import MAX_CHARS, capture
from support.stores import spans


def test_a_cycle_is_marked():
    value = {"name": "loop"}
    value["self"] = value
    assert json.loads(capture("v", value)["v"]) == {"name": "loop", "self": "[cycle]"}


def test_depth_and_item_count_are_bounded_and_truncation_is_marked():
    class Holder:
        def __init__(self, inner):
            self.lock, self.inner = threading.Lock(), inner

    nested = None
    for _ in range(100):
        nested = [nested]
    for value in (Holder(nested), list(range(10**6))):
        attributes = capture("v", value)
        assert (attributes["v.cut"], "v.size" in attributes, "[cut" in attributes["v"]) == (
            True,
            False,
            True,
        )
        assert len(attributes["v"]) < MAX_CHARS + 10


def test_long_text_is_truncated_and_keeps_its_true_size():
    attributes = capture("v", "x" * 5_000_000)
    assert (attributes["v.size"], attributes["v"][-5:], len(attributes["v"]) < MAX_CHARS + 10) == (
        5_000_000,
        "[cut]",
        True,
    )


def test_unusual_values_neither_raise_nor_are_consumed(traced):
    class Hostile:
        __slots__ = ()

        def __repr__(self):
            raise RuntimeError

        __str__ = __iter__ = __len__ = __repr__

        def __getattr__(self, name):
            raise RuntimeError

    numbers = iter([1, 2])
    unusual_values = [Hostile(), numbers, "\ud800", 10**5000, float("nan"), b"\xff", {(1, 2): {3}}]
    assert hoptrace.agent("a")(lambda *values: len(values))(*unusual_values) == 7
    assert list(numbers) == [1, 2]
    assert "<Hostile>" in spans(traced(), "invoke_agent a")[0]["attributes"]["hoptrace.input"]
