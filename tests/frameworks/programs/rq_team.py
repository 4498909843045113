"""A planner that gives RQ jobs to a writer. Run as a script, it is the planner."""

import os

import redis
import rq

import hoptrace

hoptrace.instrument_rq()


@hoptrace.agent("writer")
def write(thousands):
    with hoptrace.llm("gpt-4.1") as call:
        call.usage(input_tokens=1000 * thousands, output_tokens=0)
    if thousands == 3:
        raise ValueError("too long")


if __name__ == "__main__":
    jobs = rq.Queue(connection=redis.from_url(os.environ["REDIS_URL"]))
    for thousands in (1, 2, 3):
        with hoptrace.run(user=f"user{thousands}"), hoptrace.agent("planner"):
            job = jobs.enqueue("rq_team.write", thousands, meta={"own": 1})
        print(job.args, job.kwargs, job.meta["own"])
