"""Finds every handoff of a run, and which of them started each turn."""

from collections.abc import Mapping

from hoptrace_analysis.attribution.handoffs.control import find_calls, find_relays, find_transfers
from hoptrace_analysis.attribution.handoffs.data import find_state_reads, find_values
from hoptrace_analysis.attribution.handoffs.messages import find_messages, find_unreceived
from hoptrace_analysis.attribution.handoffs.order import find_entries, find_order
from hoptrace_analysis.attribution.handoffs.waiting import mark_blocked, mark_starting_handoffs
from hoptrace_analysis.model import Run, Step
from hoptrace_analysis.model.span import SpanRef


def find_handoffs(run: Run, steps_by_ref: Mapping[SpanRef, Step]) -> None:
    """Find the run's handoffs. `steps_by_ref` also has the steps of runs that it links to.

    The strongest evidence comes first, and each finder skips handoffs that an earlier one found.
    """
    find_messages(run, steps_by_ref)
    find_transfers(run)
    find_unreceived(run)
    find_relays(run, steps_by_ref)
    find_calls(run)
    find_values(run, steps_by_ref)
    find_state_reads(run, steps_by_ref)
    for turn in (run.unowned, *run.turns):
        turn.inbound.sort(key=lambda handoff: handoff.received_ns)
        mark_starting_handoffs(turn)
    mark_blocked(run)
    find_order(run)
    find_entries(run)
    run.handoffs.sort(key=lambda handoff: handoff.received_ns)
