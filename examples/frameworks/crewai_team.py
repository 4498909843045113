"""A CrewAI crew: the analyst delegates, and the writer has a tool that calls an agent of your own.

Needs `crewai` and `openinference-instrumentation-crewai`, and `OPENAI_API_KEY` in the environment.
Turn CrewAI's own telemetry off with `CREWAI_DISABLE_TELEMETRY=true`. `OTEL_SDK_DISABLED` would turn
hoptrace off too.
"""

import openai
from crewai import Agent, Crew, Task
from crewai.tools import tool
from openinference.instrumentation.crewai import CrewAIInstrumentor

import hoptrace

hoptrace.init()
CrewAIInstrumentor().instrument()


@hoptrace.agent
def checker(draft):
    messages = [
        {"role": "system", "content": "You are the checker. Return the draft, corrected."},
        {"role": "user", "content": draft},
    ]
    response = openai.OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages)
    return response.choices[0].message.content


@tool
def search(query: str) -> str:
    """Look a topic up in the archive."""
    return f"{query}: a heat pump moves three to four units of heat for each unit of power."


@tool
def check(draft: str) -> str:
    """Have a draft's facts checked."""
    return checker(draft)


analyst = Agent(
    role="analyst",
    goal="Settle the key facts",
    backstory="You leave the searching to a coworker.",
    llm="gpt-4.1",
    allow_delegation=True,
)
researcher = Agent(
    role="researcher",
    goal="Find facts",
    backstory="You know the archive.",
    llm="gpt-4o-mini",
    tools=[search],
)
writer = Agent(
    role="writer",
    goal="Write briefs",
    backstory="You have every draft checked.",
    llm="gpt-4.1",
    tools=[check],
)
tasks = [
    Task(description="Gather the facts on {topic}.", expected_output="A list", agent=analyst),
    Task(description="Write a brief on {topic}.", expected_output="A paragraph", agent=writer),
]

crew = Crew(agents=[analyst, researcher, writer], tasks=tasks)
print(crew.kickoff({"topic": "heat pumps"}))
