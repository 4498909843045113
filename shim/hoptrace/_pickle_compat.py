"""Keeps pickles from earlier releases loadable.

A pickle names each class and function by its module. When one moves or is renamed, its released
name goes in the table below. Pickles also hold the names of instance attributes, so those of
`Queue`, `Bus`, `State`, `Memory` and the objects inside them must not change.
"""

import sys
from types import ModuleType

from hoptrace._capture import arguments
from hoptrace._messaging import bus, queue, sent_messages
from hoptrace._state import access_spans
from hoptrace._tracing import agent, proxy, run, tool, wrap

_RELEASED_NAMES: dict[str, dict[str, object]] = {
    "hoptrace._bus": {"Bus": bus.Bus},
    "hoptrace._queue": {"Queue": queue.Queue, "_OrderedEnvelope": queue._OrderedEnvelope},
    "hoptrace._run": {"Run": run.Run},
    "hoptrace._sent": {"SentMessages": sent_messages.SentMessages},
    "hoptrace._state.ledger": {"key_text": access_spans.key_text},
    # cloudpickle saves a decorated function's bytecode, which calls these as they were released.
    "hoptrace._agent": {"_Agent": agent._Agent, "_Invocation": agent._Invocation},
    "hoptrace._arguments": {"Parameters": arguments.Parameters},
    "hoptrace._proxy": {"Call": proxy.Call, "_finish": proxy._finish},
    "hoptrace._tool": {"_Invocation": tool._Invocation},
    "hoptrace._wrap": {
        "_Inside": wrap._Inside,
        "_Stream": wrap._Stream,
        "_awaited": wrap._awaited,
        "_first_step": wrap._first_step,
    },
}


def register_released_names() -> None:
    for module, names in _RELEASED_NAMES.items():
        vars(sys.modules.setdefault(module, ModuleType(module))).update(names)
