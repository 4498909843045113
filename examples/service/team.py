"""A service of four processes, in which each customer's request is one run.

    FastAPI (planner) → RQ job (writer) → HTTP (researcher) → MCP tool (search)

Set REDIS_URL, RESEARCH_URL, TOOLS_URL and OPENAI_API_KEY, then start each process in this folder:

    uvicorn team:api --port 8000
    uvicorn team:research --port 8001     # RESEARCH_URL=http://127.0.0.1:8001
    uvicorn team:tools_app --port 8002    # TOOLS_URL=http://127.0.0.1:8002/mcp
    rq worker --url $REDIS_URL briefs
"""

import asyncio
import os

import httpx
import openai
import redis
import rq
from fastapi import FastAPI
from mcp import Client
from mcp.server import MCPServer
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor

import hoptrace

hoptrace.init()
hoptrace.instrument_rq()
HTTPXClientInstrumentor().instrument()

api, research, tools = FastAPI(), FastAPI(), MCPServer("library")
briefs = rq.Queue("briefs", connection=redis.from_url(os.environ["REDIS_URL"]))


class Agent:
    def __init__(self, name, model, before=lambda task: task, after=lambda answer: answer):
        self.name, self.model, self.before, self.after = name, model, before, after

    @hoptrace.agent(name=lambda self: self.name)
    def work(self, task):
        messages = [
            {"role": "system", "content": f"You are the {self.name}."},
            {"role": "user", "content": self.before(task)},
        ]
        reply = openai.OpenAI().chat.completions.create(model=self.model, messages=messages)
        return self.after(reply.choices[0].message.content)


def search_library(topic):
    async def call():
        async with Client(os.environ["TOOLS_URL"]) as client:
            return (await client.call_tool("search", {"query": topic})).content[0].text

    return asyncio.run(call())


def ask_researcher(topic):
    return httpx.post(os.environ["RESEARCH_URL"], params={"topic": topic}, timeout=60).json()


def write_brief(plan):
    return writer.work(plan)


planner = Agent("planner", "gpt-4o-mini", after=lambda plan: briefs.enqueue(write_brief, plan).id)
writer = Agent("writer", "gpt-4.1", before=ask_researcher)
researcher = Agent("researcher", "gpt-4o-mini", before=search_library)


@api.post("/briefs")
def order_brief(customer: str, topic: str):
    with hoptrace.run("brief", user=customer):
        return {"job": planner.work(topic)}


@api.get("/health")
def health():
    return "ok"


@research.post("/")
def find_facts(topic: str):
    return researcher.work(topic)


@tools.tool()
def search(query: str) -> str:
    return f"Three papers discuss this: {query}"


tools_app = tools.streamable_http_app()
