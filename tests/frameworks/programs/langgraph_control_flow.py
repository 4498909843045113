"""Decorated nodes that hand off to the parent graph, and that interrupt. Neither is an error."""

import sys
from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from openinference.instrumentation.langchain import LangChainInstrumentor

import hoptrace

hoptrace.init()
if "instrumented" in sys.argv:
    LangChainInstrumentor().instrument()


class State(TypedDict):
    text: str


def graph_of(**nodes):
    graph = StateGraph(State)
    for name, node in nodes.items():
        graph.add_node(name, node)
    return graph.add_edge(START, next(iter(nodes)))


routing = graph_of(route=lambda state: Command(goto="billing", graph=Command.PARENT)).compile()
triage = hoptrace.agent("triage")(lambda state: routing.invoke(state))
billing = hoptrace.agent("billing")(lambda state: {"text": "Refunded."})
reviewer = hoptrace.agent("reviewer")(lambda state: {"text": interrupt("Approve it?")})

with hoptrace.run("handoff"):
    graph_of(triage=triage, billing=billing).compile().invoke({"text": "Refund it."})
with hoptrace.run("approval"):
    review = graph_of(reviewer=reviewer).compile(InMemorySaver())
    review.invoke({"text": "A draft."}, {"configurable": {"thread_id": "1"}})
