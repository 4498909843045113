"""Applies each node's update to a LangGraph state, where the spans show what came of it.

A node returns an update, and the key's reducer decides whether that replaces the value or adds to
it. No span names the reducer. The evidence is the state that the next node received, or that the
graph returned.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from hoptrace_analysis.content import chat, decoding
from hoptrace_analysis.content.message_formats import as_text
from hoptrace_analysis.dialects import langgraph
from hoptrace_analysis.model import Step

UNKNOWN: Any = object()
_ROLES = ("user", "human", "assistant", "ai", "system")
_Stages = dict[int, list[Step]]


class Update(NamedTuple):
    node: Step
    key: str
    value: Any
    before: Any = UNKNOWN  # Unknown for a key that had no value, too.
    after: Any = UNKNOWN  # Unknown if the spans do not show what the update did.


def find_updates(steps: list[Step]) -> Iterator[Update]:
    graphs: dict[Step | None, _Stages] = defaultdict(lambda: defaultdict(list))
    for step in filter(langgraph.is_node, steps):
        graphs[step.parent][step.stage or 0].append(step)
    for graph, stages in graphs.items():
        yield from _graph_updates(graph, stages)


def _graph_updates(graph: Step | None, stages: _Stages) -> Iterator[Update]:
    received = {number: _state_received(nodes) for number, nodes in stages.items()}
    last = max(stages)
    if graph and not any(node.error or node.is_paused for node in stages[last]):
        received[last + 1] = decoding.decode(langgraph.state_returned(graph))
    written = {
        number: _updates_by_key(nodes, received.get(number + 1, {}))
        for number, nodes in stages.items()
    }
    known: dict[str, Any] = {}
    in_doubt: set[str] = set()
    for number in sorted(stages):
        known = (known if number - 1 in stages else {}) | received[number]
        for key, updates in written[number].items():
            before, after = known.pop(key, UNKNOWN), _next_value(key, number, received, written)
            # Some tracers record a node's input when it ends, so after any change made in place.
            is_unsure = key in in_doubt and any(each.value == before for each in updates)
            applied = None if is_unsure else _applied(updates, before, after)
            if applied is None and after is not UNKNOWN and not is_unsure:
                in_doubt.add(key)
            else:
                in_doubt.discard(key)
            yield from applied or updates


def _state_received(nodes: list[Step]) -> dict[str, Any]:
    states = (langgraph.state_received(node) for node in nodes)
    return {key: decoding.decode(value) for state in states for key, value in state.items()}


def _updates_by_key(nodes: list[Step], next_state: dict[str, Any]) -> dict[str, list[Update]]:
    updates = defaultdict(list)
    for node in nodes:
        update = langgraph.state_update(node)
        if not update and (text := langgraph.unnamed_update(node)):
            keys = [key for key, value in next_state.items() if value == text]
            update = {keys[0]: text} if len(keys) == 1 else {}
        for key, value in update.items():
            updates[key].append(Update(node, key, decoding.decode(value)))
    return updates


def _next_value(
    key: str,
    number: int,
    received: dict[int, dict[str, Any]],
    written: dict[int, dict[str, list[Update]]],
) -> Any:
    """The key's value when it is next seen, unless another node may have written it by then."""
    while (number := number + 1) in received:
        if key in received[number]:
            return received[number][key]
        if key in written.get(number, {}):
            break
    return UNKNOWN


def _applied(updates: list[Update], before: Any, after: Any) -> list[Update] | None:
    """The updates of one stage with their effects, or None if they do not explain `after`."""
    if after is UNKNOWN:
        return None
    if len(updates) == 1 and _explains(before, updates[0].value, after):
        return [updates[0]._replace(before=before, after=after)]
    if not isinstance(after, list) or not (before is UNKNOWN or isinstance(before, list)):
        return None
    # Nodes that ran in parallel each added their own items.
    state, applied = [] if before is UNKNOWN else before, []
    given = list(state)
    for update in sorted(updates, key=lambda update: update.node.end):
        items = _items(update.value)
        added = items[len(given) :] if items[: len(given)] == given else items
        applied.append(update._replace(before=state, after=(state := [*state, *added])))
    return applied if Counter(map(_identity, state)) == Counter(map(_identity, after)) else None


def _explains(before: Any, update: Any, after: Any) -> bool:
    """Whether a usual reducer makes `after` of the other two."""
    if after == update:
        return True
    if isinstance(after, list) and (before is UNKNOWN or isinstance(before, list)):
        sources = [*([] if before is UNKNOWN else before), *_items(update)]
        return set(map(_identity, after)) <= set(map(_identity, sources))
    if isinstance(before, dict) and isinstance(update, dict):
        return bool(after == before | update)
    can_add = type(before) is type(update) is str or {type(before), type(update)} <= {int, float}
    return can_add and after == before + update


def _items(update: Any) -> list[Any]:
    return update if isinstance(update, list) and not _is_pair(update) else [update]


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and value[0] in _ROLES


def _identity(item: Any) -> str:
    """`add_messages` makes a message of a pair, a dict or a text, so compare only its words."""
    if conversation := chat.messages(item):
        return conversation[0].text or as_text([list(part) for part in conversation[0].parts])
    return as_text(item[1] if _is_pair(item) else item)
