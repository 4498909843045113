"""Redis between processes: a stream with redelivery and a dead letter, then pub/sub.

Needs `pip install redis`, and a server at REDIS_URL.
"""

import json
import multiprocessing
import os

import redis

import hoptrace

client = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)
MAX_ATTEMPTS = 2


@hoptrace.agent
def planner(topic):
    with hoptrace.send(topic, topic="tasks") as headers:
        client.xadd("tasks", {"topic": topic, **headers})


@hoptrace.agent
def researcher(topic):
    if not topic.strip():
        raise ValueError("the topic is blank")
    notes = f"notes on {topic}"
    with hoptrace.send(notes, topic="done") as headers:
        client.publish("done", json.dumps({"notes": notes, "headers": headers}))


@hoptrace.agent
def writer(notes):
    print("writing from", notes)


def work():
    [(_, entries)] = client.xreadgroup("team", "one", {"tasks": ">"})
    for attempt in range(1, MAX_ATTEMPTS + 1):
        for entry_id, fields in entries:
            try:
                with hoptrace.receive(fields):
                    researcher(fields["topic"])
            except ValueError as error:
                if attempt < MAX_ATTEMPTS:
                    continue
                client.xadd("tasks:dead", fields)
                hoptrace.dead_letter(fields, reason=str(error))
            client.xack("tasks", "team", entry_id)
        entries = client.xautoclaim("tasks", "team", "one", min_idle_time=0)[1]


if __name__ == "__main__":
    client.xgroup_create("tasks", "team", mkstream=True)
    results = client.pubsub()
    results.subscribe("done")
    results.get_message(timeout=10)  # Wait for the subscription to be confirmed.
    planner("heat pumps")
    planner(" ")
    worker = multiprocessing.Process(target=work)
    worker.start()
    message = json.loads(results.get_message(timeout=30)["data"])
    with hoptrace.receive(message["headers"]):
        writer(message["notes"])
    worker.join()
