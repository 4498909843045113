"""Trace a team of agents: their turns, messages, shared state and model calls.

The names in `__all__` are the public interface. Everything else is private.
"""

from hoptrace import markdown
from hoptrace._agent import agent
from hoptrace._bus import Bus
from hoptrace._llm import ModelCall, llm
from hoptrace._messages import dead_letter, delivered, receive, send
from hoptrace._queue import Queue
from hoptrace._run import Run, run, score
from hoptrace._runtime import flush, init
from hoptrace._state.blackboard import Blackboard, Memory
from hoptrace._state.mapping import State
from hoptrace._tool import tool
from hoptrace._transfer import transfer

__all__ = [
    "Blackboard",
    "Bus",
    "Memory",
    "ModelCall",
    "Queue",
    "Run",
    "State",
    "agent",
    "dead_letter",
    "delivered",
    "flush",
    "init",
    "llm",
    "markdown",
    "receive",
    "run",
    "score",
    "send",
    "tool",
    "transfer",
]
