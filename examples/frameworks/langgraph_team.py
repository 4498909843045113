"""A LangGraph team: each node is an agent, and one of them calls an agent from outside the graph.

Needs `langchain`, `langchain-openai` and `openinference-instrumentation-langchain`, and
`OPENAI_API_KEY` in the environment.
"""

from typing import Literal

import openai
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from openinference.instrumentation.langchain import LangChainInstrumentor

import hoptrace

hoptrace.init()
LangChainInstrumentor().instrument()

model = ChatOpenAI(model="gpt-4.1")


def search(query: str) -> str:
    """Look a topic up in the archive."""
    return f"{query}: a heat pump moves three to four units of heat for each unit of power."


@hoptrace.agent
def checker(draft):
    messages = [
        {"role": "system", "content": "You are the checker. Return the draft, corrected."},
        {"role": "user", "content": draft},
    ]
    response = openai.OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages)
    return response.choices[0].message.content


def planner(state) -> Command[Literal["researcher", "writer"]]:
    prompt = "You are the planner. Say RESEARCH if the request needs facts, else WRITE."
    plan = model.invoke([("system", prompt), *state["messages"]])
    return Command(goto="researcher" if "RESEARCH" in plan.text else "writer")


researcher = create_agent(
    ChatOpenAI(model="gpt-4o-mini"),
    tools=[search],
    system_prompt="You are the researcher. Search, then list the facts.",
    name="researcher",
)


def writer(state):
    draft = model.invoke([("system", "You are the writer. Write a brief."), *state["messages"]])
    return {"messages": [("ai", checker(draft.content))]}


graph = StateGraph(MessagesState)
graph.add_node(planner)
graph.add_node("researcher", researcher)
graph.add_node(writer)
graph.add_edge(START, "planner")
graph.add_edge("researcher", "writer")

result = graph.compile().invoke({"messages": [("user", "Write a brief on heat pumps.")]})
print(result["messages"][-1].text)
