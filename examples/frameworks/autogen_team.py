"""An AutoGen swarm: agents hand off, and the writer has a tool that calls an agent of your own.

Needs `autogen-agentchat` and `autogen-ext[openai]`, and `OPENAI_API_KEY` in the environment.
AutoGen writes spans by itself, so it needs no instrumentor.
"""

import asyncio

import openai
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import MaxMessageTermination, SourceMatchTermination
from autogen_agentchat.teams import Swarm
from autogen_ext.models.openai import OpenAIChatCompletionClient

import hoptrace

hoptrace.init()


@hoptrace.agent
async def checker(draft):
    messages = [
        {"role": "system", "content": "You are the checker. Return the draft, corrected."},
        {"role": "user", "content": draft},
    ]
    async with openai.AsyncOpenAI() as client:
        response = await client.chat.completions.create(model="gpt-4o-mini", messages=messages)
    return response.choices[0].message.content


def search(query: str) -> str:
    """Look a topic up in the archive."""
    return f"{query}: a heat pump moves three to four units of heat for each unit of power."


async def check(draft: str) -> str:
    """Have a draft's facts checked."""
    return await checker(draft)


async def main():
    model = OpenAIChatCompletionClient(model="gpt-4.1", parallel_tool_calls=False)
    planner = AssistantAgent(
        "planner",
        model,
        system_message="You are the planner. Hand off to whoever should start.",
        handoffs=["researcher", "writer"],
    )
    researcher = AssistantAgent(
        "researcher",
        model,
        system_message="You are the researcher. Search, then hand off to the writer.",
        tools=[search],
        handoffs=["writer"],
    )
    writer = AssistantAgent(
        "writer",
        model,
        system_message="You are the writer. Write a brief, and have it checked.",
        tools=[check],
    )
    done = SourceMatchTermination(["writer"]) | MaxMessageTermination(12)
    team = Swarm([planner, researcher, writer], termination_condition=done)
    result = await team.run(task="Write a brief on heat pumps.")
    await model.close()
    print(result.messages[-1].to_text())


asyncio.run(main())
