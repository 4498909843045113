"""A researcher behind a plain Starlette app, as in A2A. Run as a script, it is the planner."""

import asyncio
import sys

import httpx
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route

import hoptrace

hoptrace.init()
HTTPXClientInstrumentor().instrument()


@hoptrace.agent
async def researcher():
    with hoptrace.llm("gpt-4.1") as call:
        call.usage(input_tokens=1000, output_tokens=0)
    yield "notes"


@hoptrace.agent
async def planner(url):
    async with httpx.AsyncClient() as client:
        return (await client.post(url)).text


routes = [Route("/", lambda request: StreamingResponse(researcher()), methods=["POST"])]
app = OpenTelemetryMiddleware(Starlette(routes=routes))

if __name__ == "__main__":
    print(asyncio.run(planner(sys.argv[1])))
