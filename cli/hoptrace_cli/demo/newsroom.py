"""Five agents write a news brief.

A planner queues tasks for a researcher and an analyst, which work concurrently and write their
results to a blackboard. A writer drafts the brief from the board, and an editor checks the draft.
"""

import json
import queue
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import hoptrace
from hoptrace_cli.demo import model

Board = hoptrace.State[str, Any]

# The simulated analyst's answer for each topic. The last one is truncated, so that run fails.
TOPICS = {
    "heat pump sales": '{"growth": "11 percent", "trend": "rising for a third year"}',
    "grid battery prices": '{"growth": "minus 18 percent", "trend": "falling fast"}',
    "offshore wind auctions": '{"growth": "4 percent", "trend": "flat since the',
}


def ask(model_name: str, prompt: str, scripted_answer: str) -> str:
    with hoptrace.llm(model_name, prompt=prompt) as call:
        response = model.complete(model_name, prompt, scripted_answer)
        call.record(response)
    return str(response["choices"][0]["message"]["content"])


@hoptrace.tool("search", cost_usd=0.005)
def search(query: str) -> list[str]:
    time.sleep(0.05)
    return [f"Trade report on {query}", f"Regulator's figures on {query}"]


@hoptrace.agent
def planner(topic: str, research: hoptrace.Queue, analysis: hoptrace.Queue) -> None:
    plan = ask("gpt-4.1", f"Plan a brief on {topic}.", "Find the sources, then size the trend.")
    research.put({"topic": topic, "plan": plan})
    analysis.put({"topic": topic, "plan": plan})


@hoptrace.agent
def researcher(tasks: hoptrace.Queue, board: Board) -> None:
    topic = tasks.get()["topic"]
    sources = search(topic)
    summary = f"Two independent sources agree on the direction of {topic}, but not on the cause."
    board["sources"] = ask("claude-sonnet-4-5", f"Summarise {sources}", summary)


@hoptrace.agent
def analyst(tasks: hoptrace.Queue, board: Board) -> None:
    topic = tasks.get()["topic"]
    board["figures"] = ask("gpt-4o", f"Size the trend in {topic}, as JSON.", TOPICS[topic])


@hoptrace.agent
def writer(board: Board) -> str:
    sources, figures = board["sources"], board["figures"]
    opening = ask("gpt-4o-mini", f"Write an opening from: {sources}", "The market has moved.")
    trend = json.loads(figures)
    return f"{opening} Growth was {trend['growth']}, {trend['trend']}."


@hoptrace.agent
def editor(draft: str) -> str:
    return ask("gpt-4.1", f"Check this draft: {draft}", draft)


def write_brief(topic: str) -> str:
    research = hoptrace.Queue(queue.Queue(), name="research")
    analysis = hoptrace.Queue(queue.Queue(), name="analysis")
    board: Board = hoptrace.State({}, name="board")
    planner(topic, research, analysis)
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(analyst, analysis, board)]
        time.sleep(0.25)  # The researcher is busy elsewhere, so its question waits in the queue.
        futures.append(pool.submit(researcher, research, board))
    for future in futures:
        future.result()
    return editor(writer(board))


def main() -> list[str]:
    """Write each brief, and return the ids of the runs that failed."""
    failed = []
    for topic in TOPICS:
        try:
            with hoptrace.run(topic, tags={"simulated": "true"}) as run:
                write_brief(topic)
        except json.JSONDecodeError:
            failed.append(run.id)
    return failed
