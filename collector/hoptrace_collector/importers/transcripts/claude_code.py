"""Claude Code: `projects/<folder>/<session>.jsonl`, with sub-agents in `<session>/subagents`."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from hoptrace_collector.importers.transcripts import lines
from hoptrace_collector.importers.transcripts.lines import Record, section, text_of
from hoptrace_collector.importers.transcripts.model import (
    ANYONE,
    UNNAMED,
    Call,
    Conversation,
    Family,
    Program,
    Tool,
    Turn,
    Warn,
)

PROGRAM = Program(
    "claude_code",
    "Claude Code",
    "2.1.358",
    "Small background calls, such as those that title a session, may be billed but not recorded.",
)
SIDE_CALLS = "calls.jsonl.record"
_FILE = re.compile(r"(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|agent-[\w-]+)\.jsonl")
_NOT_TYPED = re.compile(r"<(?:local-command|bash-)|\[Request interrupted")
_REMINDERS = re.compile(r"\A(?:\s*<system-reminder>.*?(?:</system-reminder>|\Z))+\s*", re.DOTALL)
_COMMAND = re.compile(r"<command-|/compact(?:\s|\Z)")
_TASK_ID = re.compile(r"<task-id>(.+?)</task-id>")
_COUNTS = (
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "output_tokens",
)
_USUAL = ("standard", "not_available", "global")


def is_candidate(path: Path) -> bool:
    return path.name == SIDE_CALLS or _FILE.fullmatch(path.name) is not None


def is_transcript(first: Iterator[Record]) -> bool:
    return any("sessionId" in record and "type" in record for record in first)


def families(paths: list[Path], _: Warn) -> Iterator[Family]:
    by_session: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        by_session[_session_of(path)].append(path)
    for session, files in by_session.items():
        conversations = []
        main_lines = cache(partial(_line_ids, [path for path in files if path.stem == session]))
        for path in files:
            meta = path.with_suffix(".meta.json")
            state = lines.fingerprint(path, *([meta] if meta.is_file() else []))
            read = partial(_read, path, session, by_session, main_lines)
            conversations.append(Conversation(f"{session}/{path.name}", *state, read))
        yield Family(PROGRAM, conversations)


def _session_of(path: Path) -> str:
    if "subagents" in path.parts[-5:-1]:
        return next(folder for folder in path.parents if folder.name == "subagents").parent.name
    if not _FILE.fullmatch(path.name) or path.name.startswith("agent-"):
        ids = (record.get("sessionId") for record in lines.first_records(path))
        return str(next(filter(None, ids), path.stem))
    return path.stem


def _line_ids(paths: list[Path]) -> set[int]:
    records = (record for path in paths for record in lines.file_records(path, lambda _: None))
    return {hash(str(record["uuid"])) for record in records if "uuid" in record}


def _read(
    path: Path,
    session: str,
    sessions: Container[str],
    main_lines: Callable[[], set[int]],
    warn: Warn,
) -> Iterator[Turn]:
    records = lines.file_records(path, warn)
    if path.name == SIDE_CALLS:
        return _side_calls(records, session, warn)
    if not path.name.startswith("agent-"):
        return _Reader("main", (session, "main"), (), session, sessions, warn).turns(records)
    meta_path = path.with_suffix(".meta.json")
    meta = (lines.parse(meta_path.read_bytes()) if meta_path.is_file() else None) or {}
    addresses = path.stem.removeprefix("agent-"), meta.get("toolUseId"), meta.get("name")
    sender = str(meta.get("parentAgentId") or session), ANYONE
    agent = str(meta.get("agentType") or UNNAMED)
    if agent in (UNNAMED, "fork"):  # These may begin with a copy of the conversation.
        records = (each for each in records if hash(str(each.get("uuid"))) not in main_lines())
    known = tuple(str(address) for address in addresses if address)
    return _Reader(agent, known, sender, session, set(), warn).turns(records)


class _Reader:
    def __init__(
        self,
        agent: str,
        addresses: tuple[str, ...],
        sender: tuple[str, ...],
        session: str,
        sessions: Container[str],
        warn: Warn,
    ) -> None:
        self._agent, self._addresses, self._sender = agent, addresses, sender
        self._session, self._sessions, self._warn = session, sessions, warn
        self._turn: Turn | None = None
        self._calls: dict[str, Call] = {}
        self._tools: dict[str, Tool] = {}
        self._request_start = 0
        self._project: str | None = None
        self._seen: set[str] = set()  # Lines and earlier turns' calls, which may be written again.

    def turns(self, records: Iterator[Record]) -> Iterator[Turn]:
        for record in records:
            kind, previous = record.get("type"), self._turn
            is_queued = section(record, "attachment").get("type") == "queued_command"
            if kind not in ("user", "assistant", "api-request") and not is_queued:
                continue
            if not (at := lines.nanoseconds(record.get("timestamp"))):
                continue
            if kind == "api-request":
                self._request_start = at
            elif record.get("isSidechain") and not self._sender:
                _warn_of_version(
                    record, self._warn, "sub-agents are inside its file, and are left out"
                )
            elif kind != "assistant" and self._is_repeat(record):
                continue
            elif is_queued:
                self._read_queued(record, at)
            elif kind == "user":
                self._read_user(record, at)
            else:
                self._read_assistant(record, at)
            if previous and previous is not self._turn and _is_work(previous):
                previous.is_open = False
                yield previous
        if (turn := self._turn) and _is_work(turn):
            last = turn.calls[-1] if turn.calls else None
            turn.is_open &= last is None or bool(last.tools) or last.finish_reason == "tool_use"
            yield turn

    def _is_repeat(self, record: Record) -> bool:
        line = str(record.get("uuid") or "")
        is_repeat = line in self._seen
        self._seen.add(line)
        return is_repeat and bool(line)

    def _read_user(self, record: Record, at: int) -> None:
        content = lines.blocks(section(record, "message").get("content"))
        results = [block for block in content if block.get("type") == "tool_result"]
        for result in results:
            self._read_result(result, section(record, "toolUseResult"), at)
        text = text_of(content)
        if self._turn and text.startswith("[Request interrupted"):
            self._turn.is_open = False
        # A forked sub-agent gets its task beside the result of the call that started it.
        is_task = self._sender and self._turn is None and text
        if (is_task or not results) and not record.get("isCompactSummary"):
            trigger, text = self._trigger(record, text)
            if trigger:
                self._begin(record, at, trigger, text)

    def _read_queued(self, record: Record, at: int) -> None:
        """Input that arrived while the agent was at work. Its time may be when it was typed."""
        queued = section(record, "attachment")
        trigger, text = self._trigger(queued, text_of(queued.get("prompt")))
        is_notice = queued.get("commandMode") not in (None, "prompt")
        if trigger == "message" or (trigger == "prompt" and not is_notice):
            self._begin(record, max(at, self._turn.end if self._turn else 0), trigger, text)

    def _trigger(self, entry: Record, text: str) -> tuple[str | None, str]:
        """The kind of turn that this input begins, if any, and its own words."""
        origin, words = section(entry, "origin").get("kind"), _REMINDERS.sub("", text)
        if origin == "task-notification" or words.startswith("<task-notification>"):
            return "continuation", text
        if origin in ("coordinator", "peer"):
            return "message", words or text
        if (entry.get("isMeta") and not origin) or _NOT_TYPED.match(words) or (text and not words):
            return None, text
        if self._sender:
            # Older releases start sub-agents with this word, to fill the cache.
            return "warmup" if (self._agent, words) == (UNNAMED, "Warmup") else "message", words
        return "command" if _COMMAND.match(words) else "prompt", words

    def _begin(self, record: Record, at: int, trigger: str, text: str | None) -> Turn:
        if not str(record.get("version", "2.1.")).startswith("2.1."):
            _warn_of_version(record, self._warn, "check the totals")
        turn_id = f"{record.get('uuid') or at}{self._addresses[0] if self._sender else ''}"
        is_first = self._turn is None
        self._turn = turn = Turn(turn_id, self._agent, at, at, trigger, text, self._addresses)
        turn.sender, turn.session, turn.is_open = self._sender or (ANYONE,), self._session, True
        if trigger == "continuation":
            turn.sender = tuple(_TASK_ID.findall(text or ""))
        elif self._sender and is_first and text:
            turn.addresses += (_task_address(text),)
        # The line has the shell's folder, which moves about within the project.
        folder = str(record.get("cwd") or "")
        if folder and not (self._project and Path(folder).is_relative_to(self._project)):
            self._project = folder
        turn.tags = {"project": self._project} if self._project else {}
        self._seen.update(self._calls)
        self._tools = {key: tool for key, tool in self._tools.items() if not tool.end}
        self._calls = {}
        return turn

    def _read_assistant(self, record: Record, at: int) -> None:
        message = section(record, "message")
        raw = section(message, "usage")
        call_id = str(message.get("id") or record.get("requestId") or record.get("uuid"))
        if record.get("isApiErrorMessage") and self._turn:
            self._turn.error, self._turn.is_open = text_of(message.get("content")), False
            self._turn.end = max(self._turn.end, at)
        copied_from = record.get("requestSessionId") or section(record, "forkedFrom").get(
            "sessionId"
        )
        origin = str(copied_from or record.get("sessionId") or self._session)
        is_foreign = origin != self._session and not self._sender
        is_copy = is_foreign and origin in self._sessions
        # A copy that was kept through a compaction has its usage set to zero.
        is_blank = all(raw.get(name) == 0 for name in ("input_tokens", "output_tokens"))
        if message.get("model") == "<synthetic>" or (is_blank and not any(map(raw.get, _COUNTS))):
            if self._turn and is_copy and not self._turn.calls:
                self._turn.is_copy = True
            return
        if call_id in self._seen:
            return
        turn = self._turn or self._begin(record, at, "continuation", None)
        if is_foreign:
            turn.session, turn.is_copy = origin, is_copy
        elif turn.is_copy:  # The fork was made in the middle of a turn.
            turn = self._begin(record, at, "continuation", None)
        if (call := self._calls.get(call_id)) is None:
            start = self._request_start if turn.end <= self._request_start <= at else turn.end
            call = Call(call_id, min(start, at), at, message.get("model"), "anthropic")
            call.response_id = message.get("id")
            turn.calls.append(self._calls.setdefault(call_id, call))
        # There is a line for each block of the answer, and the last has the full output count.
        if lines.counts(raw).get("output_tokens", 0) >= call.usage.get("output_tokens", 0):
            _set_usage(call, raw, partial(_warn_of_version, record, self._warn))
        call.end, turn.end, turn.error = max(call.end, at), max(turn.end, at), None
        call.finish_reason = message.get("stop_reason") or call.finish_reason
        for block in lines.blocks(message.get("content")):
            if block.get("type") == "text" and block.get("text") not in call.texts:
                call.texts.append(str(block.get("text")))
            elif block.get("type") == "tool_use" and block.get("id") not in self._tools:
                tool = self._tools[str(block.get("id"))] = _tool(block, at)
                call.tools.append(tool)

    def _read_result(self, result: Record, details: Record, at: int) -> None:
        if tool := self._tools.get(str(result.get("tool_use_id"))):
            tool.end, tool.result = max(at, tool.start), text_of(result.get("content"))
            tool.error = (tool.result or "failed") if result.get("is_error") else None
            started = details.get("agentId") or details.get("resumedAgentId")
            tool.targets += [str(started)] if started and tool.message is not None else []
            if self._turn:
                self._turn.end = max(self._turn.end, at)


def _is_work(turn: Turn) -> bool:
    """A slash command or a notice that no model answered is not."""
    return bool(turn.calls) or turn.trigger in ("prompt", "message")


def _tool(block: Record, at: int) -> Tool:
    arguments = section(block, "input")
    tool = Tool(str(block.get("id")), str(block.get("name")), arguments, at)
    if tool.name in ("Agent", "Task"):
        tool.message = str(arguments.get("prompt"))
        tool.targets = [tool.id, _task_address(tool.message)]
        tool.receiver = str(arguments.get("subagent_type") or "general-purpose")
    elif tool.name == "SendMessage":
        tool.message, tool.targets = str(arguments.get("message")), [str(arguments.get("to"))]
    return tool


def _task_address(task: str) -> str:
    """With no meta file, only its task identifies a sub-agent that is still at work."""
    return sha256(task.strip().encode(errors="replace")).hexdigest()


def _set_usage(call: Call, raw: Record, warn: Warn) -> None:
    counts = lines.counts(raw)
    if not counts.keys() >= {"input_tokens", "output_tokens"}:
        warn("a call's usage was not understood")
        return
    fresh, read, written, output = (counts.get(name, 0) for name in _COUNTS)
    call.usage = {"input_tokens": fresh + read + written, "output_tokens": output}
    call.usage |= {"cache_read.input_tokens": read, "cache_creation.input_tokens": written}
    rest = {name: value for name, value in raw.items() if name not in _COUNTS}
    call.raw_usage = raw if _affects_price(rest) else None


def _affects_price(value: Any) -> bool:
    if isinstance(value, dict):
        return any(_affects_price(v) for k, v in value.items() if k != "ephemeral_5m_input_tokens")
    return bool(value) and value not in _USUAL


def _side_calls(records: Iterator[Record], session: str, warn: Warn) -> Iterator[Turn]:
    """The calls outside the conversation, such as the one that compacts it."""
    requests: dict[object, tuple[Record, int]] = {}  # By the latest line that follows from each.
    latest: tuple[Record, int] = {}, 0
    for record in records:
        attachment, at = section(record, "attachment"), lines.nanoseconds(record.get("timestamp"))
        if sent := section(attachment, "sent"):
            latest = sent, at
        request = latest if sent else requests.pop(str(record.get("parentUuid")), latest)
        came = section(attachment, "came")
        if not came:
            requests[str(record.get("uuid"))] = request
        elif at and (raw := section(came, "usage")):
            sent, start = request
            call_id = str(came.get("requestId") or record.get("uuid"))
            call = Call(call_id, min(start or at, at), at, sent.get("model"), "anthropic")
            _set_usage(call, raw, partial(_warn_of_version, record, warn))
            turn = Turn(call_id, "main", call.start, at, "continuation", calls=[call])
            turn.addresses, turn.session = (_conversation_in(sent) or session,), session
            yield turn


def _conversation_in(sent: Record) -> str | None:
    """The sub-agent whose lines a side call sent to the model, if they were not the session's."""
    agents = (run.get("agentId") for run in lines.blocks(section(sent, "from").get("runs")))
    return next((str(agent) for agent in agents if agent and agent != "model-calls"), None)


def _warn_of_version(record: Record, warn: Warn, problem: str) -> None:
    version = ".".join(str(record.get("version")).split(".")[:2])
    warn(
        f"a session of Claude Code {version}: {problem} (hoptrace was tested with {PROGRAM.tested})"
    )
