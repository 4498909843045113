"""Runs that go wrong, and what their post-mortems say."""

import contextlib
import queue

import pytest

import hoptrace
from support.agents import act, think


def kinds(report):
    return [
        (row["kind"], row["agent"])
        for row in report.findings.to_dicts()
        if row["kind"] != "queue_wait"
    ]


def suspects(report):
    return report.suspects["agent"].to_list()


def fail(*_):
    raise RuntimeError("no good")


def answer(text, finish_reason="stop", prompt=None):
    with hoptrace.llm("gpt-4.1", prompt=prompt) as call:
        usage = {"prompt_tokens": 1000, "completion_tokens": 0}
        call.record(
            {
                "choices": [{"message": {"content": text}, "finish_reason": finish_reason}],
                "usage": usage,
            }
        )
    return text


@contextlib.contextmanager
def failing_run():
    with pytest.raises((RuntimeError, ValueError)), hoptrace.run():
        yield


def chain(payload, ending=fail):
    """The planner sends it to a researcher, whose notes go to a writer."""
    tasks, board = hoptrace.Queue(queue.Queue()), hoptrace.State()
    act("planner", lambda: (think(), tasks.put(payload))[1])
    act("researcher", lambda: (tasks.get(), think(2), board.update(notes="Some notes."))[2])
    act("writer", lambda: (board["notes"], think(3), ending())[1])
