"""Trace a team of agents: their turns, messages, shared state and model calls.

The names in `__all__` are the public interface. Everything else is private.
"""

from hoptrace._agent import agent
from hoptrace._llm import ModelCall, llm
from hoptrace._messages import receive, send
from hoptrace._queue import Queue
from hoptrace._run import Run, run, score
from hoptrace._runtime import flush, init
from hoptrace._state import State
from hoptrace._tool import tool

__all__ = [
    "ModelCall",
    "Queue",
    "Run",
    "State",
    "agent",
    "flush",
    "init",
    "llm",
    "receive",
    "run",
    "score",
    "send",
    "tool",
]
