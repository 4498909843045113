"""A run that fails three agents away from its cause. Afterwards, run `hoptrace postmortem`.

The planner garbles one subtask. A researcher waits for it, researches the wrong thing without any
error, and overwrites a colleague's findings. The writer fails.
"""

import queue
import sys
import threading
import time

import hoptrace

WAIT_S = float(sys.argv[1]) if len(sys.argv) > 1 else 7
tasks = hoptrace.Queue(queue.Queue(), name="tasks")
board = hoptrace.State({}, name="board")


def call_model(model, tokens):
    with hoptrace.llm(model) as call:
        time.sleep(0.05)
        call.usage(input_tokens=tokens, output_tokens=tokens // 10)


@hoptrace.agent
def planner(topic):
    call_model("gpt-4.1", 900)
    tasks.put({"subtask": f"Find sales figures for {topic}", "find": "sales"})
    tasks.put({"subtask": "Find subsidies for {topic}", "find": "subsidies"})


def research():
    task = tasks.get()
    call_model("claude-sonnet-4-5", 4000)
    board["findings"] = {task["find"]: f"Three sources on {task['find']}."}


analyst = hoptrace.agent("analyst")(research)
researcher = hoptrace.agent("researcher")(research)


@hoptrace.agent
def writer():
    findings = board["findings"]
    call_model("gpt-4o-mini", 2500)
    return findings["sales"]


try:
    with hoptrace.run("brief"):
        planner("heat pumps")
        team = [threading.Thread(target=analyst), threading.Timer(WAIT_S, researcher)]
        for member in team:
            member.start()
        for member in team:
            member.join()
        writer()
except KeyError as error:
    print("the run failed:", repr(error))
