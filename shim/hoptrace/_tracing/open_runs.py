"""What this process knows about its runs: their labels, their spending and their caps.

A run is found by its trace id, not through the context, so that it is also found from a worker
that gets the run's messages.
"""

import json
import weakref
from collections import deque
from dataclasses import dataclass
from typing import Any

from opentelemetry import context, trace

from hoptrace import _runtime
from hoptrace._guard import Guard
from hoptrace._protocol import semconv
from hoptrace._tracing import spans, turns
from hoptrace._tracing.meter import Meter

_GUARD = Guard("add up a run's cost")
RUN_KEY = context.create_key("hoptrace-run")  # Holds the `Run` whose block the code began in.
_MAX_ENDED_CAPS = 1024
_MAX_STOP_SPANS = 10  # A program that retries on any exception could otherwise write millions.
_MAX_SPENDERS = 4


class BudgetExceeded(Exception):
    """A model call was not sent, because its run has already spent its `max_cost_usd`."""

    __module__ = "hoptrace"

    def __init__(self, max_cost_usd: float, cost_usd: float) -> None:
        super().__init__(max_cost_usd, cost_usd)
        self.max_cost_usd = max_cost_usd
        self.cost_usd = cost_usd

    def __str__(self) -> str:
        return f"the run has spent ${self.cost_usd:.6g}, and its cap is ${self.max_cost_usd:.6g}"


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Run:
    """The run that `run` yields. Pass its `id` to `hoptrace postmortem` or to `score`."""

    id: str

    @property
    def cost_usd(self) -> float | None:
        """What the run, and the runs nested in it, have spent in this process so far.

        It leaves out `unpriced_calls`. It is None if every call is unpriced, or tracing is off.
        """
        if state := _states.get(self):
            with _GUARD:
                usd, meter = state.meter.known_usd(), state.meter
                return None if meter.unpriced_calls and not meter.priced_calls else usd
        return None

    @property
    def unpriced_calls(self) -> int:
        """How many model calls `cost_usd` leaves out, in whole or in part."""
        if state := _states.get(self):
            with _GUARD:
                state.meter.known_usd()
            return state.meter.unpriced_calls
        return 0


@dataclass(slots=True, eq=False)
class RunState:
    labels: dict[str, str]  # The attributes of its user, session and tags.
    meter: Meter
    span: trace.Span
    outer: "RunState | None"
    stop_spans: int = 0


# A state lasts as long as its `Run`, which the run's context and the program may both hold.
_states: "weakref.WeakKeyDictionary[Run, RunState]" = weakref.WeakKeyDictionary()
# Workers may still be handling a run's messages after its block has ended, and must still stop.
_capped: deque[Run] = deque(maxlen=_MAX_ENDED_CAPS)


def add(run: Run, state: RunState) -> None:
    _states[run] = state
    if any(meter.max_usd is not None for meter in state.meter.with_outer()):
        _capped.append(run)


def find(trace_id: int) -> RunState | None:
    return _states.get(Run(f"{trace_id:032x}")) if _states else None


def check_budget() -> None:
    """Raise `BudgetExceeded` if the current run, or one around it, has reached its cap."""
    error = None
    with _GUARD:
        state = find(trace.get_current_span().get_span_context().trace_id) if _states else None
        while state is not None and error is None:
            cap = state.meter.max_usd
            if cap is not None and (spent := state.meter.known_usd()) >= cap:
                error = BudgetExceeded(cap, spent)
                _record_stop(state, error)
            state = state.outer
    if error is not None:
        raise error


def _record_stop(capped: RunState, error: BudgetExceeded) -> None:
    capped.stop_spans += 1
    if capped.stop_spans > _MAX_STOP_SPANS:
        return
    spenders = sorted(capped.meter.usd_by_agent.copy().items(), key=lambda item: -item[1])
    del spenders[_MAX_SPENDERS:]
    attributes: spans.Attributes = {
        semconv.BUDGET_MAX: error.max_cost_usd,
        semconv.BUDGET_SPENT: error.cost_usd,
        semconv.BUDGET_SPENDERS: json.dumps({a[:32]: round(usd, 12) for a, usd in spenders}),
    }
    stop = spans.start("budget exceeded", attributes | turns.owner_attributes())
    spans.end(stop)
    is_nested = stop.get_span_context().trace_id != capped.span.get_span_context().trace_id
    if is_nested and capped.span.is_recording():
        capped.span.set_attributes(attributes)


def _on_span_start(span: Any, parent: context.Context | None) -> None:
    if _states and (state := find(span.context.trace_id)):
        with _GUARD:
            turn = turns.current_turn()
            state.meter.on_start(span, turn.agent if turn else None)


def _on_span_end(span: Any) -> None:
    if _states and (state := find(span.context.trace_id)):
        with _GUARD:
            state.meter.on_end(span)


_runtime.span_start_hooks.append(_on_span_start)
_runtime.span_end_hooks.append(_on_span_end)
