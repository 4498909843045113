"""A worker process that serves many runs. Each job's work belongs to that job's run."""

import multiprocessing

import hoptrace


@hoptrace.agent
def planner(tasks, topic):
    tasks.put({"topic": topic})


@hoptrace.agent
def researcher(tasks):
    while task := tasks.get():
        with hoptrace.llm("gpt-4o-mini", prompt=task["topic"]) as call:
            call.usage(input_tokens=900, output_tokens=40)


if __name__ == "__main__":
    tasks = hoptrace.Queue(multiprocessing.Queue(), name="tasks")
    worker = multiprocessing.Process(target=researcher, args=(tasks,))
    worker.start()
    for topic in ("heat pumps", "grid batteries", "offshore wind"):
        planner(tasks, topic)
    tasks.put(None)
    worker.join()
