"""A LangGraph node's update is applied to the state only as far as the spans show."""

import json

import pytest

from support import stores
from support.literal import Trace


def message(kind, text):
    return {"type": kind, "data": {"content": text, "type": kind}}


def graph(t, final, *nodes):
    """Each node is its name, its stage, its input and its output."""

    def text(value):
        return value if isinstance(value, str) else json.dumps(value)

    root = t.root(0, 99, attributes={} if final is None else {"output.value": text(final)})
    for index, (name, stage, state, update, *path) in enumerate(nodes):
        metadata = {"langgraph_checkpoint_ns": f"{name}:{index}", "langgraph_step": stage}
        attributes = {
            "metadata": json.dumps(metadata | {"langgraph_path": path}),
            "input.value": text(state),
            "output.value": text(update),
        }
        t.span(name, stage, stage + 0.5 + index / 100, root, attributes)


def changes(store, final, *nodes):
    graph(t := Trace(), final, *nodes)
    return stores.fill(store, t.spans).state().select("writer", "applied", "diff").rows()


HI, YES, BYE = message("human", "Hi"), message("ai", "Yes?"), message("ai", "Bye")


def test_a_node_that_appends_one_message_adds_one(store):
    assert changes(
        store,
        {"m": [HI, YES, BYE]},
        ("a", 1, {"m": [HI]}, {"m": [HI, YES]}),
        ("b", 2, {"m": [HI, YES]}, {"m": [["assistant", "Bye"]]}),
    ) == [("a", True, "+assistant: Yes?"), ("b", True, "+assistant: Bye")]


@pytest.mark.parametrize(
    ("before", "update", "after", "diff"),
    [
        ([HI, YES], [BYE], [BYE], "-user: Hi\n-assistant: Yes?\n+assistant: Bye"),
        ([HI, YES], [{"type": "remove", "data": {"id": "1"}}], [YES], "-user: Hi"),
        (2, 1, 3, "-2\n+3"),
        ({"a": 1}, {"b": 2}, {"a": 1, "b": 2}, "+b: 2"),
        ("same", "same", "same", ""),
    ],
    ids=["replace", "remove", "sum", "merge", "no change"],
)
def test_the_next_state_shows_what_the_reducer_did(store, before, update, after, diff):
    assert changes(store, {"k": after}, ("a", 1, {"k": before}, {"k": update})) == [
        ("a", True, diff)
    ]


def test_parallel_nodes_each_add_their_own_and_what_they_were_sent_is_not_the_state(store):
    assert changes(
        store,
        {"k": [1, 3, 2]},
        ("a", 1, {"k": []}, {"k": [1]}),
        ("gate", 2, {"k": [1]}, {}),
        ("b", 3, {"k": [9]}, {"k": [2]}, "__pregel_push"),
        ("c", 3, {"k": [8]}, {"k": [3]}, "__pregel_push"),
    ) == [("a", True, "+1"), ("b", True, "+2"), ("c", True, "+3")]


@pytest.mark.parametrize("final", [None, {"m": [HI, YES, message("ai", "From a lost span")]}])
def test_an_update_whose_effect_is_unknown_is_shown_as_it_was_returned(store, final):
    node = ("a", 1, {"m": [HI]}, {"m": [YES]})
    assert changes(store, final, node) == [("a", False, " assistant: Yes?")]


def test_an_update_recorded_without_its_key_is_found_in_the_next_state(store):
    node = ("guard", 1, {"q": "?", "answer": "Take two."}, "Ask a doctor.")
    final = {"q": "?", "answer": "Ask a doctor."}
    assert changes(store, final, node) == [("guard", True, "-Take two.\n+Ask a doctor.")]
