"""A planner that gives Celery tasks to a writer. Run as a script, it is the planner."""

import os

from celery import Celery
from opentelemetry.instrumentation.celery import CeleryInstrumentor

import hoptrace

hoptrace.init()
CeleryInstrumentor().instrument()
app = Celery("celery_team", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])


@app.task(name="write", bind=True)
@hoptrace.agent("writer")
def write(task, thousands, retry_once=False):
    if retry_once and not task.request.retries:
        raise task.retry(countdown=0)
    with hoptrace.llm("gpt-4.1") as call:
        call.usage(input_tokens=1000 * thousands, output_tokens=0)
    return thousands


if __name__ == "__main__":
    for thousands in (1, 2):
        with hoptrace.run(user=f"user{thousands}"), hoptrace.agent("planner"):
            result = write.delay(thousands, retry_once=thousands == 2)
        print(result.get(timeout=60))
