"""A run's model calls, tool calls and exceptions with their texts, within a bound on their size."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from hoptrace._protocol import semconv
from hoptrace._protocol.content_keys import PAYLOAD_KEYS
from hoptrace_analysis.content import answers, chat, prompt_notes, step_values
from hoptrace_analysis.content.events import events_of
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.model import Call, Role, Run, Step
from hoptrace_analysis.model.attributes import byte_size
from hoptrace_analysis.model.span import EXPIRED
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.prompt_changes import prompt_changes

_MAX_STEPS = 1_200
_MAX_FAULTS = 100
# A loop's prompts grow with the square of its steps, so only so many are read.
_MAX_PROMPTS = 100
_MAX_PROMPT_BYTES = 16 * 2**20
_MAX_MESSAGES = 8
_BYTES_PER_TOKEN = 4
# The steps share this many characters for each of their texts. A stack trace has its own limit.
_SHARED_CHARS = 600_000
_MAX_CHARS = 20_000
_MAX_EVENT_CHARS = 6_000
_MAX_EVENTS = 3


class Passage(NamedTuple):
    title: str
    text: str | None = None  # None if the title says it all.
    left_out: int = 0  # How many characters were cut from its middle.


class LoggedStep(NamedTuple):
    step: Step
    call: Call | None  # None for a step that is listed only for its error or its interrupt.
    passages: list[Passage]


class CallLog(NamedTuple):
    steps: list[LoggedStep]  # In order of time.
    steps_left_out: int
    prompts_left_out: int


def call_log(query: Query, run: Run) -> CallLog:
    """A long run keeps its faults and its two ends. A prompt has only what is new in it."""
    calls = {call.step: call for call in run.calls}
    others = (step for step in run.steps if step not in calls and _is_notable(step))
    every = sorted([*calls, *others], key=lambda step: step.start)
    faults = chain((finding.cause for finding in run.findings), (s for s in every if s.error))
    known = set(every)
    first = islice(dict.fromkeys(step for step in faults if step in known), _MAX_FAULTS)
    ranked = list(islice(dict.fromkeys(chain(first, _from_both_ends(every))), _MAX_STEPS))
    model_calls = [step for step in ranked if _is_model_call(step, calls)]
    with_prompts = set(_affordable(model_calls))
    limit = min(_SHARED_CHARS // max(len(ranked), 1), _MAX_CHARS)
    logged, seen_events, kept = [], set[str](), set(ranked)
    for step in (step for step in every if step in kept):
        passages: Iterable[Passage] = ()
        if _is_model_call(step, calls):
            passages = _model_call(query, run, step, step in with_prompts)
        elif step.role is Role.TOOL or step in calls:
            passages = _tool_call(step)
        shortened = [_shorten(passage, limit) for passage in passages]
        logged.append(LoggedStep(step, calls.get(step), [*shortened, *_events(step, seen_events)]))
    return CallLog(logged, len(every) - len(ranked), len(model_calls) - len(with_prompts))


def _is_notable(step: Step) -> bool:
    return step.role is not Role.SCORE and (step.error is not None or any(events_of(step)))


def _is_model_call(step: Step, calls: dict[Step, Call]) -> bool:
    """A request that the provider refused is not among the run's billed calls."""
    return calls[step].request is not None if step in calls else step.role is Role.MODEL


def _from_both_ends(steps: list[Step]) -> Iterator[Step]:
    return chain.from_iterable(zip(steps, reversed(steps), strict=True))


def _affordable(calls: list[Step]) -> Iterator[Step]:
    """The calls whose prompts are read. The first always is."""
    spent = 0
    for call in calls[:_MAX_PROMPTS]:
        recorded = byte_size(call.span.attributes, *PAYLOAD_KEYS[semconv.INPUT])
        tokens = call.request.usage.input if call.request else None
        size = recorded or (tokens or 0) * _BYTES_PER_TOKEN
        if not spent or spent + size <= _MAX_PROMPT_BYTES:
            spent += size
            yield call


def _tool_call(step: Step) -> Iterator[Passage]:
    yield _passage("Arguments", step, step_values.given(step))
    if (result := step_values.returned(step)) is not None or not step.error:
        yield _passage("Result", step, result)


def _model_call(query: Query, run: Run, step: Step, has_prompt: bool) -> Iterator[Passage]:
    if has_prompt:
        yield from _prompt(query, run, prompt_notes.prompt_step(step))
    else:
        yield Passage("Prompt: left out")
    answer = "\n".join(map(_spoken, chat.answer(step))) or step_values.said(step)
    if answer is not None or not (step.error or answers.is_embedding(step)):
        yield _passage("Answer", step, answer)


def _prompt(query: Query, run: Run, step: Step) -> Iterator[Passage]:
    stretches = prompt_changes(query, run, step).stretches
    if not stretches:
        yield _passage("Prompt", step, step_values.given(step))
    passages = []
    for kind, messages in stretches:
        number = plural(chat.count_sent(messages), "message")
        if kind == "new":
            passages += [Passage(f"Prompt, {each.speaker}", _spoken(each)) for each in messages]
        elif kind == "repeated":
            passages.append(Passage(f"Prompt: {number} as in the agent's previous call"))
        else:
            passages.append(Passage(f"Prompt: {number} not recorded, as the prompt was too long"))
    if len(passages) > _MAX_MESSAGES:
        passages[1 : 2 - _MAX_MESSAGES] = [Passage("Prompt: the messages here are left out")]
    yield from passages


def _spoken(message: chat.ChatMessage) -> str:
    return "\n".join(
        f"Calls {part.name}({part.text})" if part.kind == "call" else part.text
        for part in message.parts
    )


def _events(step: Step, seen: set[str]) -> Iterator[Passage]:
    """An exception is recorded again by each step that it passes through."""
    events = list(events_of(step))
    if len(events) > _MAX_EVENTS:
        yield Passage(f"{plural(len(events) - _MAX_EVENTS, 'earlier event')} left out")
    for kind, name, text in events[-_MAX_EVENTS:]:
        title = ", ".join(dict.fromkeys(filter(None, [kind.capitalize(), name])))
        if text in seen or len(seen) >= _MAX_FAULTS:
            yield Passage(f"{title}: {'the same as above' if text in seen else 'left out'}")
        else:
            seen.update([text] if text else ())
            yield _shorten(Passage(title, text), _MAX_EVENT_CHARS)


def _passage(title: str, step: Step, text: str | None) -> Passage:
    if text:
        return Passage(title, text)
    missing = "expired" if EXPIRED in step.span.attributes else "not recorded"
    return Passage(f"{title}: {missing if text is None else 'empty'}")


def _shorten(passage: Passage, limit: int) -> Passage:
    """Keep both ends, as a log and a stack trace give their outcome last."""
    text, half = passage.text, limit // 2
    if text is None or len(text) <= limit:
        return passage
    return Passage(passage.title, f"{text[:half]}\n…\n{text[-half:]}", len(text) - 2 * half)
