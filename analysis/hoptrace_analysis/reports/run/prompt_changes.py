"""Finds what is new in a prompt. A loop repeats the rest from its previous call."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from hoptrace_analysis.content import chat
from hoptrace_analysis.content.chat import ChatMessage
from hoptrace_analysis.model import Run, Step
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.whole_spans import restore_prompts


class Stretch(NamedTuple):
    """Consecutive messages of a prompt."""

    kind: str  # "new", "repeated" from the previous call, or a "gap" that the shim left.
    messages: list[ChatMessage]


class PromptChanges(NamedTuple):
    stretches: list[Stretch]  # Empty if the prompt was not recorded as messages.
    previous: Step | None  # The call that it repeats messages from, if there is one.


def prompt_changes(query: Query, run: Run, step: Step) -> PromptChanges:
    """Split a model call's prompt into what the previous call had too, and what is new."""
    restore_prompts(query, [step])
    messages = chat.prompt(step)
    previous = next(reversed(earlier_calls(run, step)), None) if len(messages) > 1 else None
    repeated: set[int] = set()
    if previous:
        restore_prompts(query, [previous])
        repeated = _repeated_positions(chat.prompt(previous), messages)

    def kind(pair: tuple[int, ChatMessage]) -> str:
        return "gap" if pair[1].left_out else "repeated" if pair[0] in repeated else "new"

    stretches = [
        Stretch(name, [message for _, message in pairs])
        for name, pairs in groupby(enumerate(messages), kind)
    ]
    return PromptChanges(stretches, previous if repeated else None)


def earlier_calls(run: Run, step: Step) -> list[Step]:
    """The agent's model calls that ended before this one began, in order.

    Those of its own turn are preferred, since another turn may be another conversation. But a
    graph's loop has a turn for each call, so those of its earlier turns come before them.
    """
    turn = step.turn
    calls = [
        call.step
        for call in run.calls
        if call.request and call.step is not step and call.step.end <= step.start
    ]
    return [
        *(call for call in calls if call.turn is not turn and call.turn.agent == turn.agent),
        *(call for call in calls if call.turn is turn),
    ]


def _repeated_positions(before: Sequence[ChatMessage], after: Sequence[ChatMessage]) -> set[int]:
    """The positions in `after` of the messages that `before` has too, in the same order."""
    pairs = enumerate(zip(before, after, strict=False))
    same = next((n for n, (old, new) in pairs if old != new), min(len(before), len(after)))
    old_rest, new_rest = (
        [(message.role, message.name, *message.parts) for message in messages[same:]]
        for messages in (before, after)
    )
    blocks = SequenceMatcher(None, old_rest, new_rest).get_matching_blocks()
    return {*range(same), *(same + block.b + n for block in blocks for n in range(block.size))}
