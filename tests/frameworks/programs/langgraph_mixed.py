"""The decorators around a graph, on a node, and within one, all through LangChain's own client."""

import asyncio

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from openinference.instrumentation.langchain import LangChainInstrumentor

import hoptrace

# No `init`: the first decorated call has to be in time for the instrumentor.
LangChainInstrumentor().instrument()
model = ChatOpenAI(model="gpt-4.1", streaming=True, stream_usage=True)


async def ask(agent, text):
    return (await model.ainvoke([("system", f"You are the {agent}."), ("user", text)])).content


@hoptrace.tool
def search(query):
    return f"{query}: three to four units of heat for each unit of power."


@hoptrace.agent
async def checker(draft):
    return await ask("checker", draft)


@hoptrace.agent
async def researcher(state):
    return {"messages": [("ai", await ask("researcher", state["messages"][-1].content))]}


async def writer(state):
    draft = await ask("writer", search(state["messages"][-1].content))
    return {"messages": [("ai", await checker(draft))]}


graph = StateGraph(MessagesState).add_sequence([researcher, writer]).add_edge(START, "researcher")


@hoptrace.agent
async def editor(topic):
    result = await graph.compile().ainvoke({"messages": [("user", await ask("editor", topic))]})
    return result["messages"][-1].content


print(asyncio.run(editor("heat pumps")))
