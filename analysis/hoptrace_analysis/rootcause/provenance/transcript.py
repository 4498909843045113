"""A run's texts in order of time: everything that was asked, said, returned, sent or stored."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from hoptrace_analysis.content import (
    answers,
    call_messages,
    chat,
    payloads,
    prompt_notes,
    step_values,
)
from hoptrace_analysis.content.copies import Copies
from hoptrace_analysis.content.results import final_call
from hoptrace_analysis.content.turn_payloads import newest
from hoptrace_analysis.model import Role, Run, Step, Turn
from hoptrace_analysis.text.passages import Document

_DOCUMENT_PREFIXES = ("retrieval.documents", "gen_ai.retrieval.documents", "gen_ai.memory.records")
# The start of JSON or of a repr, or a field of indented JSON, and the rest of its line.
_PASTED_DATA = re.compile(r"""(?:[{\[]["']|"[^"\n]*": ).*""")
_MAX_PARTS = 200
_MAX_TURNS = 20
_MIN_PART_CHARS = 20


@dataclass(slots=True, eq=False)
class Entry:
    # "request", "model", "tool", "state", "message", "input" or "result". In a prompt, also
    # "instructions" or "history".
    kind: str
    step: Step
    at_ns: int
    document: Document
    arguments: Document | None = None  # What a tool was asked.
    # A copy or a detail, such as a graph's whole state. It is a source only if nothing else is.
    is_secondary: bool = False
    is_in_prompt: bool = False  # It is a message in the prompt of `step`.
    is_conversation: bool = False  # A framework's result that repeats earlier messages.

    @property
    def is_own_work(self) -> bool:
        """Whether a step of its run produced it, so that it did not come from outside."""
        return self.kind in ("model", "tool", "result", "message") and not self.is_in_prompt


@dataclass(slots=True)
class Transcript:
    runs: Sequence[Run]
    restore_prompt: Callable[[Step], None]
    entries: list[Entry] = field(init=False)
    # A loop repeats its messages in every prompt, and each is read only once.
    document: Callable[[str], Document] = field(default_factory=lambda: cache(Document))

    def __post_init__(self) -> None:
        entries = (entry for run in self.runs for entry in self._entries(run))
        self.entries = sorted(entries, key=lambda entry: entry.at_ns)

    def before(self, entry: Entry) -> list[Entry]:
        """The entries that it could have drawn on."""
        by_ns = entry.step.start if entry.kind == "model" else entry.at_ns
        earlier = self.entries if entry.is_in_prompt else self.entries[: self.entries.index(entry)]
        return [other for other in earlier if other.at_ns <= by_ns]

    def prompt(self, call: Step) -> tuple[list[Entry], bool]:
        """A model call's prompt as entries, and whether all of it was recorded."""
        self.restore_prompt(call)
        recorded, messages = payloads.input_of(call), call_messages.prompt(call)
        if not messages and recorded.text:
            messages = [chat.ChatMessage("user", [chat.Part("text", recorded.text)])]
        results = {index for index, _, _ in prompt_notes.tool_results(messages)}
        kinds = {"system": "instructions", "developer": "instructions", "user": "request"}
        entries = []
        for index, message in enumerate(messages):
            text = "\n".join(_plain(part.text) for part in message.parts)
            kind = "tool" if index in results else kinds.get(message.role, "history")
            document = self.document(answers.without_labels(text))
            entries.append(Entry(kind, call, call.start, document, is_in_prompt=True))
        is_cut = recorded.is_truncated or any(message.left_out for message in messages)
        return entries, bool(entries) and not is_cut

    def first_sight_of(self, message: Entry) -> Entry:
        """The same message in the first prompt that has it, or at the tool that returned it."""

        def in_prompt_of(call: Step) -> Entry | None:
            text = message.document.text
            return next((each for each in self.prompt(call)[0] if each.document.text == text), None)

        turns = (turn for run in self.runs for turn in run.turns if turn.start < message.at_ns)
        for turn in [*turns, message.step.turn][-_MAX_TURNS:]:
            calls = [c.step for c in turn.calls if c.request and c.step.start <= message.at_ns]
            index = bisect_left(calls, True, key=lambda call: in_prompt_of(call) is not None)
            if index < len(calls) and (first := in_prompt_of(calls[index])):
                since_ns = calls[index - 1].start if index else turn.start
                tools = [r for r in turn.results if since_ns <= r.step.start < first.at_ns]
                is_known = first.kind == "tool" and len(tools) == 1 and tools[0].text is None
                return replace(first, step=tools[0].step) if is_known else first
        return message

    def parts_of(self, message: Entry) -> list[Entry]:
        """Code often pastes several texts into one message. This gives those, and the rest."""
        if message.kind not in ("request", "instructions") or not message.is_in_prompt:
            return [message]
        rest = message.document.text
        parts: list[Entry] = []
        for entry in self.before(message)[: -_MAX_PARTS - 1 : -1]:
            text = entry.document.text
            if not entry.is_secondary and len(text) > _MIN_PART_CHARS and text in rest:
                rest = rest.replace(text, "\n")
                parts.insert(0, entry)
        return [*parts, replace(message, document=self.document(rest))]

    def _entries(self, run: Run) -> Iterator[Entry]:
        handled: set[Step] = set()
        copies = Copies(run)
        for turn in (*run.turns, run.unowned):
            yield from self._turn_entries(turn, copies)
            handled.update(result.step for result in turn.results)
        for step in run.steps:
            if step.role in (Role.SEND, Role.STATE_WRITE):
                kind = "message" if step.role is Role.SEND else "state"
                yield from self._entry(kind, step, step.end, answers.input_text(step))
            elif step.role is Role.STATE_READ:
                text = answers.output_text(step)
                yield from self._entry("state", step, step.end, text, is_secondary=bool(step.links))
            elif step.role in (Role.OTHER, Role.TOOL) and step not in handled:
                yield from self._other_entries(step)

    def _turn_entries(self, turn: Turn, copies: Copies) -> Iterator[Entry]:
        if start := turn.start_step:
            is_request = all(handoff.source is None for handoff in turn.inbound)
            kind = "request" if is_request and not turn.caller else "input"
            text = answers.input_text(start)
            yield from self._entry(kind, start, turn.start, text, is_secondary=kind == "input")
        for step in (call.step for call in turn.calls if call.request):
            text = answers.whole_text(answers.answer_of(step)) or payloads.answer_of(step).text
            yield from self._entry("model", step, step.end, text)
        for result in (result for result in turn.results if not result.is_delegate):
            text, request = result.text or result.error, result.request
            if result.step.role is Role.TOOL:
                text = text or copies.result(result.step)
                request = copies.arguments(result.step) or request
            for entry in self._entry("tool", result.step, result.step.end, text):
                entry.arguments = self.document(_plain(request))
                yield entry
        if end := turn.end_step:
            call = final_call(turn)
            is_copy = call is not None and bool(answers.answer_of(call).text)
            yield from self._result_entries(end, turn.end, is_copy)

    def _result_entries(self, step: Step, at_ns: int, is_copy: bool) -> Iterator[Entry]:
        """Of a whole conversation, the last message is the result, and the rest is a copy."""
        text = answers.output_text(step)
        value = None if step.from_shim or text is None else step_values.returned(step)
        if value and (own := newest(value)) != value:
            whole = self._entry("result", step, at_ns, text, is_secondary=True)
            yield from (replace(entry, is_conversation=True) for entry in whole)
            text = own
        yield from self._entry("result", step, at_ns, text, is_copy)

    def _other_entries(self, step: Step) -> Iterator[Entry]:
        attributes = step.span.attributes
        documents = [str(v) for k, v in attributes.items() if k.startswith(_DOCUMENT_PREFIXES)]
        if documents:
            yield from self._entry("tool", step, step.end, "\n".join(documents))
        elif step.parent is None:
            yield from self._entry("request", step, step.start, answers.input_text(step))
            yield from self._result_entries(step, step.end, True)
        elif not step.children:
            yield from self._entry("tool", step, step.end, answers.output_text(step), True)

    def _entry(
        self, kind: str, step: Step, at_ns: int, text: str | None, is_secondary: bool = False
    ) -> Iterator[Entry]:
        if text and text.strip():
            yield Entry(kind, step, at_ns, self.document(_plain(text)), None, is_secondary)


def _plain(text: str) -> str:
    """Undo escapes, also in data that code has pasted into prose, as with `json.dumps`."""
    text = answers.plain(text)
    return _PASTED_DATA.sub(lambda data: answers.plain(data[0]), text) if "\\" in text else text
