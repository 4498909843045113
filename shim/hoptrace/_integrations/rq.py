"""Traces the jobs of RQ, as messages whose headers travel in each job's `meta`."""

from collections.abc import Callable
from typing import Any

from hoptrace import _runtime
from hoptrace._guard import Guard
from hoptrace._messaging.messages import ReceiveAttempt, receive, start_send
from hoptrace._patching import set_patch
from hoptrace._tracing import spans

_GUARD = Guard("trace an RQ job")
_META_KEY = "hoptrace"
_is_instrumented = False


def instrument_rq() -> None:
    """Trace each RQ job as a message from the agent that enqueues it to the agent that it runs.

    Call it in the module that defines your jobs, which both the program and its workers import.
    """
    import rq.job

    global _is_instrumented
    if _is_instrumented:
        return
    _is_instrumented = True
    set_patch(rq.Queue, "create_job", _create_job)
    set_patch(rq.Queue, "enqueue_job", _enqueue_job)
    set_patch(rq.job.Job, "perform", _perform)
    # `rq worker` imports a job's module only once it has begun to perform the job.
    if (job := rq.get_current_job()) is not None:
        _runtime.tracer()
        ReceiveAttempt(blocks=False).succeeded([(job, _headers_of(job))])


def _create_job(create: Callable[..., Any], queue: Any, /, *args: Any, **kwargs: Any) -> Any:
    job = create(queue, *args, **kwargs)
    _record_send(queue, job)
    return job


def _enqueue_job(
    enqueue: Callable[..., Any], queue: Any, job: Any, *args: Any, **kwargs: Any
) -> Any:
    if _headers_of(job) is None:  # The program made the job itself.
        _record_send(queue, job)
    return enqueue(queue, job, *args, **kwargs)


def _record_send(queue: Any, job: Any) -> None:
    with _GUARD:
        if spans.in_trace():
            payload = {"function": job.func_name, "args": job.args, "kwargs": job.kwargs}
            span, headers = start_send(payload, None, queue.name)
            job.meta = {**job.meta, _META_KEY: headers}  # The program may reuse its own dict.
            spans.end(span)


def _perform(perform: Callable[..., Any], job: Any) -> Any:
    with receive(_headers_of(job)):
        return perform(job)


def _headers_of(job: Any) -> Any:
    return job.meta.get(_META_KEY) if isinstance(job.meta, dict) else None
