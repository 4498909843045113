"""Keeps pickles from earlier releases loadable.

A pickle refers to each class and function by its module and name. When one moves or is renamed, its
released name goes in the table below. Three more things appear in pickles, and must not change:

- The instance attributes of `Queue`, `Bus`, `Memory`, the mapping and Redis backends, `Parameters`
  and `_ChildProcessCall`, and the order of the fields of `Run`, `Settings` and `_AgentSpec`.
- The method names `Bus._send`, `Bus._receive` and `Bus._subscribe`.
- The signatures and methods of the helpers in the table's last group. cloudpickle saves a decorated
  function's bytecode, which calls them as they were released.

A `Blackboard` holds a lock, so neither pickle nor cloudpickle can save one.
"""

import sys
from types import ModuleType

from hoptrace import _setup
from hoptrace._capture import arguments
from hoptrace._messaging import bus, messages, queue, sent_messages, transfer
from hoptrace._protocol import envelope
from hoptrace._state import access_spans, backends, mapping, redis_backend, sqlite_backend
from hoptrace._tracing import (
    agent,
    invocation,
    llm,
    open_runs,
    propagation,
    proxy,
    run,
    score,
    tool,
    wrap,
)

# Each row is the released module, the released name, and the object as it is now.
_RELEASED_NAMES: list[tuple[str, str, object]] = [
    # Public names. A function that is pickled by value refers to those that it uses.
    ("_agent", "agent", agent.agent),
    ("_bus", "Bus", bus.Bus),
    ("_llm", "ModelCall", llm.ModelCall),
    ("_llm", "llm", llm.llm),
    ("_messages", "dead_letter", messages.dead_letter),
    ("_messages", "delivered", messages.delivered),
    ("_messages", "receive", messages.receive),
    ("_messages", "send", messages.send),
    ("_queue", "Queue", queue.Queue),
    ("_run", "Run", open_runs.Run),
    ("_run", "run", run.run),
    ("_run", "score", score.score),
    ("_runtime", "flush", _setup.flush),
    ("_runtime", "init", _setup.init),
    ("_tool", "tool", tool.tool),
    ("_transfer", "transfer", transfer.transfer),
    # Objects inside the wrappers, in queues, or on their way to a child process.
    ("_propagation", "_InChild", propagation._ChildProcessCall),
    ("_queue", "_OrderedEnvelope", envelope.OrderedEnvelope),
    ("_sent", "SentMessages", sent_messages.SentMessages),
    ("_state.backends", "InMapping", backends.MappingBackend),
    ("_state.backends", "InRedis", redis_backend.RedisBackend),
    ("_state.backends", "InSqlite", sqlite_backend.SqliteBackend),
    ("_state.backends", "_same", backends._identity),
    ("_state.ledger", "key_text", access_spans.key_text),
    ("_state.mapping", "_Untraced", mapping._UntracedState),
    # Helpers that the bytecode of decorated functions and traced methods calls.
    ("_agent", "_Agent", agent._AgentSpec),
    ("_agent", "_Invocation", agent._AgentInvocation),
    ("_arguments", "Parameters", arguments.Parameters),
    ("_proxy", "Call", proxy.MethodCall),
    ("_proxy", "_finish", proxy._finish_interception),
    ("_tool", "_Invocation", tool._ToolInvocation),
    ("_wrap", "_Inside", invocation.InvocationScope),
    ("_wrap", "_Stream", invocation.GeneratorOutput),
    ("_wrap", "_awaited", wrap._await_and_finish),
    ("_wrap", "_first_step", wrap._start_async_generator),
]


def register_released_names() -> None:
    """Make each released name importable, adding a stand-in for a module that no longer exists."""
    for module_name, name, value in _RELEASED_NAMES:
        full_name = f"hoptrace.{module_name}"
        module = sys.modules.setdefault(full_name, ModuleType(full_name))
        vars(module).setdefault(name, value)
