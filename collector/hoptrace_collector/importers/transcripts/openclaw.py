"""OpenClaw: the events of each session under `agents/<id>`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from hoptrace_collector.importers.transcripts import lines, openclaw_storage
from hoptrace_collector.importers.transcripts.lines import Record, section, text_of
from hoptrace_collector.importers.transcripts.model import (
    ANYONE,
    Call,
    Conversation,
    Family,
    Program,
    Tool,
    Turn,
    Warn,
)
from hoptrace_collector.importers.transcripts.openclaw_storage import Session

PROGRAM = Program(
    "openclaw",
    "OpenClaw",
    "2026.6.11 and 2026.9.6",
    "Activity recaps, compactions and retries are billed, but are in no transcript.",
)
_EVENT_VERSIONS = (3, 4)
_ANNOUNCEMENT = re.compile(r"announce:v\d+:(.+):[^:]+")
# How the program's own messages begin, in releases that give them no provenance.
_OPENINGS = {
    "[OpenClaw heartbeat poll]": "heartbeat",
    "Read HEARTBEAT.md if it exists": "heartbeat",
    "[cron:": "cron",
    "A scheduled reminder has been triggered": "cron",
    "A new session was started via /new or /reset": "command",
    "Pre-compaction memory flush": "continuation",
}
_JOB = re.compile(r"(?:\[|agent:[^:]+:)cron:([^\s:\]]+)")
_SENDS = ("sessions_spawn", "sessions_send")
_COUNTS = ("input", "cacheRead", "cacheWrite", "output")
_KNOWN_COUNTS = {*_COUNTS, "totalTokens", "cacheWrite1h"}


def is_candidate(path: Path) -> bool:
    is_in_sessions = path.parent.name in ("sessions", "cold") and "agents" in path.parts[-5:-2]
    is_session = is_in_sessions and openclaw_storage.FILE.fullmatch(path.name) is not None
    return is_session or path.name == openclaw_storage.DATABASE


def is_transcript(first: Iterator[Record]) -> bool:
    header = next(first, {})
    return header.get("type") == "session" and "version" in header


def families(paths: list[Path], warn: Warn) -> Iterator[Family]:
    """Any of an installation's sessions may send a message to any other."""
    by_home: dict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        by_home[next((p for p in path.parents if p.name == "agents"), path.parent)].append(path)
    for files in by_home.values():
        sessions, problems = openclaw_storage.sessions(files, warn)
        conversations = [
            Conversation(s.id, s.fingerprint, s.size, partial(_read, s)) for s in sessions
        ]
        yield Family(PROGRAM, conversations, problems)


def _read(session: Session, warn: Warn) -> Iterator[Turn]:
    records = lines.records(session.lines(), f"OpenClaw's session {session.id}", warn)
    return _Reader(session, warn).turns(_each_once(records))


def _each_once(records: Iterator[Record]) -> Iterator[Record]:
    seen = set()
    for record in records:
        event = f"{record.get('id')} {record.get('timestamp')}"
        if event not in seen or "id" not in record:
            seen.add(event)
            yield record


class _Reader:
    def __init__(self, session: Session, warn: Warn) -> None:
        self._session, self._warn = session, warn
        self._turn: Turn | None = None
        self._run_id: str | None = None
        self._tools: dict[str, Tool] = {}
        self._project: str | None = None
        self._forked_at = 0
        self._is_subagent = bool(session.spawned_by) or ":subagent:" in (session.key or "")

    def turns(self, records: Iterator[Record]) -> Iterator[Turn]:
        for record in records:
            at, previous = lines.nanoseconds(record.get("timestamp")), self._turn
            message = section(record, "message") if record.get("type") == "message" else {}
            if record.get("type") == "session":
                self._read_header(record, at)
            elif at <= self._forked_at:  # A fork begins with a copy of its parent's events.
                continue
            elif message.get("role") == "user":
                self._read_user(record, message, at)
            elif message.get("role") == "assistant":
                self._read_assistant(record, message, at)
            elif message.get("role") == "toolResult":
                self._read_result(message, at)
            elif message.get("customType") == "openclaw.nested-tool.v1":
                self._read_nested_tool(section(message, "details"), at)
            if previous and previous is not self._turn:
                previous.is_open = False
                yield previous
        if self._turn:
            yield self._turn

    def _read_header(self, record: Record, at: int) -> None:
        self._project = self._project or record.get("cwd")
        if record.get("parentSession"):
            self._forked_at = max(self._forked_at, at - 1)
        if record.get("version") not in _EVENT_VERSIONS:
            self._warn_of(f"its events are of version {record.get('version')}, so check the totals")

    def _begin(self, record: Record, at: int, trigger: str, sender: tuple[str, ...] = ()) -> Turn:
        session = self._session
        turn = Turn(
            f"{session.id} {record.get('id')}", session.agent, at, at, trigger, sender=sender
        )
        # An archive may have no key. Then only the agent's id and the time can identify it.
        turn.addresses = session.id, *filter(None, [session.key])
        if self._is_subagent and self._turn is None:
            turn.addresses += (f"spawn:{session.agent}",)
        if not (self._is_subagent and session.key):
            turn.addresses += (f"agent:{session.agent}",)
        turn.own_kind = f"{session.agent}/subagent" if self._is_subagent else None
        if turn.own_kind and str(session.spawned_by).startswith(f"agent:{session.agent}:"):
            turn.agent = turn.own_kind
        turn.session, turn.is_open = session.id, True
        turn.tags = {"project": str(self._project)} if self._project else {}
        self._turn, self._run_id, self._tools = turn, None, {}
        return turn

    def _read_user(self, record: Record, message: Record, at: int) -> None:
        text, provenance = text_of(message.get("content")), section(message, "provenance")
        tool, source = provenance.get("sourceTool"), provenance.get("sourceSessionKey")
        self._is_subagent |= self._turn is None and "[Subagent Context]" in text[:200]
        sender: tuple[str, ...]
        sender = (str(source), ":".join(str(source).split(":")[:2])) if source else ()
        opening = next((kind for words, kind in _OPENINGS.items() if text.startswith(words)), None)
        if tool in ("heartbeat", "cron"):
            trigger = str(tool)
        elif tool == "sessions_send":
            trigger = "message"
        elif opening:
            trigger = opening
        elif self._is_subagent and not str(tool).startswith("subagent_"):
            # A spawner that has since been reset or archived may have lost its key.
            trigger, sender = "message", sender or (self._session.spawned_by or ANYONE, ANYONE)
        elif provenance.get("kind") in ("inter_session", "internal_system"):
            trigger, sender = "continuation", sender or (ANYONE,)
        else:
            trigger = "cron" if ":cron:" in (self._session.key or "") else "prompt"
        turn = self._begin(record, at, trigger, sender)
        turn.input = text
        named = trigger == "cron" and (_JOB.match(text) or _JOB.match(self._session.key or ""))
        if job := provenance.get("jobId") or (named and named[1]):
            turn.tags["job"] = str(job)

    def _read_assistant(self, record: Record, message: Record, at: int) -> None:
        if message.get("provider") in ("openclaw", "clawdbot"):  # A copy of what it delivered.
            return
        run_id, turn = section(message, "__openclaw").get("runId"), self._turn
        start = min(lines.nanoseconds(message.get("timestamp")) or at, at)
        is_same_run = run_id == self._run_id if run_id and self._run_id else None
        if turn is None or is_same_run is False or not (is_same_run or turn.is_open or turn.error):
            # A sub-agent's completion wakes its parent, and no message of that is stored.
            announced = _ANNOUNCEMENT.fullmatch(str(run_id))
            turn = self._begin(
                record, start, "continuation", (announced[1] if announced else ANYONE,)
            )
        self._run_id, turn.end = run_id, at
        usage, reason = section(message, "usage"), message.get("stopReason")
        turn.error = str(message.get("errorMessage") or "failed") if reason == "error" else None
        turn.is_open = reason == "toolUse"
        if reason in ("error", "aborted") and not any(map(usage.get, _COUNTS)):
            return
        model = message.get("responseModel") or message.get("model")
        call = Call(
            str(record.get("id")), max(start, turn.start), at, model, message.get("provider")
        )
        call.response_id, call.finish_reason = message.get("responseId"), reason
        call.usage = self._usage(usage)
        turn.calls.append(call)
        for block in lines.blocks(message.get("content")):
            if block.get("type") == "text":
                call.texts.append(str(block.get("text")))
            elif block.get("type") == "toolCall":
                tool = self._tools[str(block.get("id"))] = self._tool(block, at)
                call.tools.append(tool)

    def _usage(self, raw: Record) -> dict[str, int]:
        counts = lines.counts(raw)
        if not any(map(counts.get, _COUNTS)):
            self._warn_of("a call has no usage, so its cost is unknown")
            return {}
        fresh, read, written, output = (counts.get(name, 0) for name in _COUNTS)
        usage = {"input_tokens": fresh + read + written, "output_tokens": output}
        usage |= {"cache_read.input_tokens": read, "cache_creation.input_tokens": written}
        if long_lived := counts.get("cacheWrite1h"):
            usage["cache_creation.ephemeral_1h_input_tokens"] = long_lived
        # The analysis reads these if it knows their words, and otherwise reports them.
        return usage | {name: n for name, n in counts.items() if n and name not in _KNOWN_COUNTS}

    def _tool(self, block: Record, at: int) -> Tool:
        name, arguments = str(block.get("name")), section(block, "arguments")
        if name == "tool_call" and "id" in arguments:  # One tool that runs any other.
            name, arguments = str(arguments["id"]).rpartition(":")[2], section(arguments, "args")
        tool = Tool(str(block.get("id")), name, arguments, at)
        agent = arguments.get("agentId") or self._session.agent
        if name == "sessions_spawn":
            tool.message, tool.targets = str(arguments.get("task")), [f"spawn:{agent}"]
        elif name == "sessions_send":
            key = str(arguments.get("sessionKey") or f"agent:{agent}")
            tool.message, tool.targets = (
                str(arguments.get("message")),
                [key, ":".join(key.split(":")[:2])],
            )
        return tool

    def _read_nested_tool(self, details: Record, at: int) -> None:
        """A script may spawn or send too. If `tool_call` did, this only repeats that call."""
        outer, name = self._tools.get(str(details.get("parentToolCallId"))), details.get("toolName")
        if outer and self._turn and name in _SENDS and outer.name != name:
            block = {"id": details.get("toolCallId"), "name": name}
            tool = self._tool(block | {"arguments": details.get("input")}, outer.start)
            self._turn.calls[-1].tools.append(self._tools.setdefault(tool.id, tool))
            self._read_result(details | section(details, "result"), at)

    def _read_result(self, message: Record, at: int) -> None:
        tool = self._tools.get(str(message.get("toolCallId")))
        if tool is None or self._turn is None:
            return
        wrapped = section(section(message, "details"), "result")
        result = wrapped if message.get("toolName") == "tool_call" and wrapped else message
        details = section(result, "details")
        tool.end, tool.result = at, text_of(result.get("content"))
        self._turn.end = at
        if message.get("isError"):
            tool.error = str(details.get("error") or tool.result or "failed")
        if tool.message is not None:
            is_refused = tool.error or details.get("status") in ("error", "forbidden")
            key = details.get("childSessionKey") or details.get("sessionKey")
            tool.targets = [] if is_refused else [*tool.targets, *filter(None, [key])]

    def _warn_of(self, problem: str) -> None:
        self._warn(f"a session of OpenClaw: {problem} (hoptrace was tested with {PROGRAM.tested})")
