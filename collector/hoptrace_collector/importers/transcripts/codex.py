"""Codex: `sessions/<date>/rollout-<time>-<thread>.jsonl`, one for each thread."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from hoptrace_collector.importers.transcripts import codex_history, lines
from hoptrace_collector.importers.transcripts.lines import Record, section, text_of
from hoptrace_collector.importers.transcripts.model import (
    Call,
    Conversation,
    Family,
    Program,
    Tool,
    Turn,
    Warn,
)

PROGRAM = Program("codex", "Codex", "0.177.3", "Retried requests leave no record.")
_ROOT = "/root"
_USAGE_NAMES = {
    "cached_input_tokens": "cache_read.input_tokens",
    "cache_write_input_tokens": "cache_creation.input_tokens",
    "reasoning_output_tokens": "reasoning.output_tokens",
}
_REQUESTS = ("function_call", "custom_tool_call", "local_shell_call")


def is_candidate(path: Path) -> bool:
    return path.name.startswith("rollout-") and path.name.endswith((".jsonl", ".jsonl.zst"))


def is_transcript(first: Iterator[Record]) -> bool:
    return next(first, {}).get("type") == "session_meta"


def families(paths: list[Path], _: Warn) -> Iterator[Family]:
    by_root: dict[str, dict[str, Conversation]] = defaultdict(dict)
    metas = {path: _meta(next(lines.first_records(path), {})) for path in paths}
    parents = {str(meta.get("id")): meta.get("parent_thread_id") for meta in metas.values()}
    for path, meta in metas.items():
        thread = str(meta.get("id"))
        root = _first_ancestor(str(meta.get("session_id") or thread), parents)
        conversation = Conversation(thread, *lines.fingerprint(path), partial(_read, path, root))
        # A thread may be in `archived_sessions` too.
        other = by_root[root].setdefault(thread, conversation)
        by_root[root][thread] = max(other, conversation, key=lambda each: each.size)
    return (Family(PROGRAM, list(threads.values())) for threads in by_root.values())


def _meta(record: Record) -> Record:
    """Older releases name a sub-agent's parent and role only under `source`."""
    meta = section(record, "payload")
    spawn = section(section(section(meta, "source"), "subagent"), "thread_spawn")
    return spawn | {k: v for k, v in meta.items() if v is not None and k != "base_instructions"}


def _first_ancestor(thread: str, parents: dict[str, object]) -> str:
    seen = {thread}
    while (parent := parents.get(thread)) and str(parent) not in seen:
        seen.add(thread := str(parent))
    return thread


def _read(path: Path, root: str, warn: Warn) -> Iterator[Turn]:
    records = lines.file_records(path, warn)
    meta = _meta(next(records, {}))
    return _Reader(meta, root, warn).turns(codex_history.own_records(meta, records))


class _Reader:
    def __init__(self, meta: Record, root: str, warn: Warn) -> None:
        self._meta, self._root, self._warn = meta, root, warn
        self._parent = meta.get("parent_thread_id")
        self._path = str(meta.get("agent_path") or ("" if self._parent else _ROOT))
        self._turn: Turn | None = None
        self._task: Record = {}
        self._model: str | None = None
        self._answer: Call | None = None  # What the model has said since its last usage record.
        self._tools: dict[str, Tool] = {}
        self._ready = 0  # When the model was last given something.
        self._counted: Call | None = None  # The oldest releases write usage before the answer.
        self._inputs = 0
        if not str(meta.get("cli_version")).startswith("0.177."):
            self._warn_of("check the totals")

    def turns(self, records: Iterator[Record]) -> Iterator[Turn]:
        for record in records:
            at, previous = lines.nanoseconds(record.get("timestamp")), self._turn
            if at:
                self._read(record.get("type"), section(record, "payload"), at)
            if previous and previous is not self._turn and _is_work(previous):
                previous.is_open = False
                yield previous
        if (turn := self._turn) and _is_work(turn):
            # The oldest releases do not mark a turn's start or end.
            is_answered = turn.calls and turn.calls[-1].texts and not turn.calls[-1].tools
            turn.is_open &= bool(self._task) or not is_answered
            yield turn

    def _read(self, kind: object, payload: Record, at: int) -> None:
        event = payload.get("type") if kind == "event_msg" else None
        if event == "task_started":
            self._task = payload
            self._begin(str(payload.get("turn_id") or f"{self._meta.get('id')} {at}"), at)
        elif kind == "turn_context":
            self._model = payload.get("model")
        elif kind == "token_usage_record":
            self._read_usage(payload, at)
        elif event == "token_count":
            self._read_count(section(section(payload, "info"), "last_token_usage"), at)
        elif kind == "compacted":
            self._counted = None
        elif event == "user_message":  # As older releases record a prompt.
            self._read_prompt(str(payload.get("message")), at)
        elif self._turn is None:
            return
        elif kind == "response_item":
            self._read_item(self._turn, payload, at)
        elif event == "item_completed":
            self._read_event(section(payload, "item"), at)
        elif event in ("task_complete", "turn_aborted", "error"):
            self._end_call_without_usage()
            self._turn.end, self._turn.is_open = at, False
            problem = payload if event == "error" else section(payload, "error")
            self._turn.error = str(problem.get("message") or "") or self._turn.error

    def _begin(self, turn_id: str, at: int) -> Turn:
        self._end_call_without_usage()
        meta, task = self._meta, self._task
        agent = str(meta.get("agent_role") or "default") if self._parent else "main"
        self._turn = turn = Turn(turn_id, agent, at, at, "continuation", is_open=True)
        turn.addresses = tuple(filter(None, (str(meta.get("id")), self._path)))
        turn.session, turn.orphan_run = self._root, task.get("root_turn_id")
        turn.tags = {"project": str(meta["cwd"])} if meta.get("cwd") else {}
        ids = {"thread": meta.get("id"), "turn": task.get("turn_id"), "trace": task.get("trace_id")}
        turn.attributes = {f"codex.{name}.id": str(value) for name, value in ids.items() if value}
        self._counted = None
        self._ready, self._tools = at, {k: v for k, v in self._tools.items() if not v.end}
        return turn

    def _turn_for_input(self, at: int) -> Turn:
        """Input that arrives while the agent is at work begins another turn."""
        turn = self._turn
        self._inputs += 1
        # A compaction may come between the start of a turn and its input.
        is_awaiting_input = turn and turn.is_open and turn.trigger == "continuation"
        if turn and is_awaiting_input and not self._answer and not turn.tools:
            return turn
        return self._begin(f"{self._meta.get('id')} {at} {self._inputs}", at)

    def _read_prompt(self, text: str, at: int) -> None:
        if self._turn and self._turn.input == text and not self._turn.calls:
            return
        turn = self._turn_for_input(at)
        turn.input, turn.trigger = text, "message" if self._parent else "prompt"
        turn.sender = (str(self._parent),) if self._parent else ()

    def _read_event(self, item: Record, at: int) -> None:
        kind = item.get("type")
        if kind == "UserMessage":
            self._read_prompt(text_of(item.get("content")), at)
        elif kind == "SubAgentActivity" and (tool := self._tools.get(str(item.get("id")))):
            if item.get("kind") in ("started", "interacted"):
                _address(tool, item.get("agent_thread_id"))
        elif kind in ("CommandExecution", "McpToolCall", "FileChange") and (
            item.get("status") == "failed" or item.get("exit_code")
        ):
            # A command runs inside the script tool, whose own result does not say that it failed.
            running = [tool for tool in self._tools.values() if not tool.end]
            for tool in [t for t in running if t.id == item.get("id")] or running[:1]:
                output = str(item.get("aggregated_output") or "").strip()[-500:]
                code = f"exit code {item['exit_code']}" if item.get("exit_code") else "failed"
                tool.error = f"{code}: {output}" if output else code

    def _read_item(self, turn: Turn, item: Record, at: int) -> None:
        kind = str(item.get("type"))
        if kind == "agent_message":
            self._read_agent_message(item, at)
        elif kind.endswith("_output") and (tool := self._tools.get(str(item.get("call_id")))):
            output = item.get("output")
            tool.end, tool.result = at, text_of(output) or (str(output) if output else "")
            turn.end = self._ready = at
            if tool.name == "spawn_agent" and not tool.targets:  # As older releases link them.
                _address(tool, _fields(tool.result).get("agent_id"))
        elif kind in _REQUESTS or item.get("role") == "assistant":
            if self._answer and self._answer.start < self._ready:
                self._end_call_without_usage()
            if (call := self._counted) is None:
                call = self._answer = self._answer or self._new_call(at)
                call.end = at
            turn.end = at
            if kind not in _REQUESTS:
                call.texts.append(text_of(item.get("content")))
                return
            arguments = item.get("arguments") or item.get("input") or item.get("action")
            tool = Tool(str(item.get("call_id")), str(item.get("name") or kind), arguments, at)
            call.tools.append(self._tools.setdefault(tool.id, tool))
            if tool.name == "send_input":
                _address(tool, _fields(arguments).get("target") or _fields(arguments).get("id"))

    def _read_agent_message(self, item: Record, at: int) -> None:
        header, _, text = text_of(item.get("content")).partition("Payload:\n")
        turn = self._turn
        if "FINAL_ANSWER" not in header:
            turn = self._turn_for_input(at)
            turn.trigger, turn.input, turn.sender = (
                "message",
                text or None,
                (str(item.get("author")),),
            )
        elif turn and not turn.calls and turn.trigger == "continuation":
            turn.input, turn.sender = text, (str(item.get("author")),)

    def _new_call(self, at: int) -> Call:
        # The provider's name is the user's own label for it, so the model's name must do.
        provider = "openai" if self._meta.get("model_provider") == "openai" else None
        return Call(f"{self._meta.get('id')} {at}", min(self._ready, at), at, self._model, provider)

    def _read_usage(self, payload: Record, at: int) -> None:
        turn = self._turn or self._begin(str(payload.get("turn_id")), at)
        call, self._answer = self._answer or self._new_call(at), None
        call.response_id, call.model = (
            payload.get("response_id"),
            payload.get("model") or call.model,
        )
        call.id, call.end, turn.end, self._ready = call.response_id or call.id, at, at, at
        self._counted = None
        self._add(turn, call, section(payload, "usage"))

    def _read_count(self, usage: Record, at: int) -> None:
        """Older releases have no usage records. `own_records` passes on only new calls' counts."""
        self._warn_of("it has no usage records, so its token counts were read instead")
        turn = self._turn or self._turn_for_input(at)
        call = self._answer or self._new_call(at)
        self._counted, self._answer = None if self._answer else call, None
        turn.end = self._ready = at
        self._add(turn, call, usage)

    def _add(self, turn: Turn, call: Call, usage: Record) -> None:
        counts = lines.counts(usage)
        call.usage = {_USAGE_NAMES.get(name, name): count for name, count in counts.items()}
        if not counts.keys() >= {"input_tokens", "output_tokens"}:
            self._warn_of("a call's usage was not understood")
        turn.calls.append(call)

    def _end_call_without_usage(self) -> None:
        if self._answer and self._turn:
            self._warn_of("some calls have no usage, so their cost is unknown")
            self._turn.calls.append(self._answer)
        self._answer = None

    def _warn_of(self, problem: str) -> None:
        version = ".".join(str(self._meta.get("cli_version")).split(".")[:2])
        self._warn(
            f"a thread of Codex {version}: {problem} (hoptrace was tested with {PROGRAM.tested})"
        )


def _is_work(turn: Turn) -> bool:
    return bool(turn.calls) or turn.trigger != "continuation"


def _address(tool: Tool, thread: object) -> None:
    if thread:
        tool.targets, tool.message = (
            [str(thread)],
            str(_fields(tool.arguments).get("message") or ""),
        )


def _fields(text: object) -> Record:
    return lines.parse(str(text).encode()) or {}
