"""Trace a team of agents: their turns, messages, shared state and model calls.

The names in `__all__` are the public interface. Everything else is private.
"""

from hoptrace import _pickle_compat, markdown
from hoptrace._integrations.redis_streams import instrument_redis_streams
from hoptrace._integrations.rq import instrument_rq
from hoptrace._messaging.bus import Bus
from hoptrace._messaging.messages import dead_letter, delivered, receive, send
from hoptrace._messaging.queue import Queue
from hoptrace._messaging.transfer import transfer
from hoptrace._setup import flush, init
from hoptrace._state.blackboard import Blackboard, Memory
from hoptrace._state.mapping import State
from hoptrace._tracing.agent import agent
from hoptrace._tracing.llm import ModelCall, llm
from hoptrace._tracing.open_runs import BudgetExceeded, Run
from hoptrace._tracing.run import run
from hoptrace._tracing.score import score
from hoptrace._tracing.tool import tool

__all__ = [
    "Blackboard",
    "BudgetExceeded",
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
    "instrument_redis_streams",
    "instrument_rq",
    "llm",
    "markdown",
    "receive",
    "run",
    "score",
    "send",
    "tool",
    "transfer",
]

_pickle_compat.register_released_names()
