"""Writes new transcripts from the recordings' lines, and keeps a ledger of their model calls."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count

from hoptrace_analysis.attribution.pipeline import attribute
from support.transcripts import TRANSCRIPTS, spans_in


@cache
def recorded(case, marker):
    """The first line of the recording that has this text."""
    files = sorted((TRANSCRIPTS / case).rglob("*.jsonl*"))
    lines = (line for path in files for line in path.read_text().splitlines())
    return json.loads(next(line for line in lines if marker in line))


class Scene:
    def __init__(self, folder):
        self.folder, self.ledger, self._numbers = folder, Counter(), count(1)

    def next(self):
        """A new id, which begins with its time as Codex's do, and that time."""
        number = next(self._numbers)
        time = datetime(2026, 12, 26, tzinfo=UTC) + timedelta(seconds=2 * number)
        return f"{number:08x}-0000-7000-8000-000000000000", time.isoformat()

    def bill(self, agent):
        """Fresh input, cached input and output, which differ for each call."""
        number = next(self._numbers)
        self.ledger.update({(agent, "calls"): 1, (agent, "tokens"): 2000 + 6 * number})
        return number, 2000 + 2 * number, 3 * number

    def write(self, path, *records):
        (path := self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)

    def lines(self, path):
        return [json.loads(line) for line in (self.folder / path).read_text().splitlines()]

    def check(self, *handoffs):
        """Compare the ledger and the handoffs, and return the runs in order."""
        spans, self.report = spans_in(self.folder)
        assert self.report.problems == []
        stored = {(span.trace_id, span.span_id): span for span in spans}
        runs = sorted(attribute(list(stored.values())), key=lambda run: run.start)
        found = Counter()
        for call in (call for run in runs for call in run.calls if call.request):
            assert call.cost_usd
            assert not call.is_partial
            tokens = call.request.usage.input + call.request.usage.output
            found.update(
                {(call.step.turn.agent, "calls"): 1, (call.step.turn.agent, "tokens"): tokens}
            )
        assert found == self.ledger
        passed = (each for run in runs for each in run.handoffs if each.channel != "entry")
        assert sorted(f"{each.sender}>{each.receiver}" for each in passed) == sorted(handoffs)
        return runs


def triggers(runs):
    return [run.tags["trigger"] for run in runs]


def calls_in(runs):
    return [sum(bool(call.request) for call in run.calls) for run in runs]


class ClaudeCode:
    """A session's file, or one of its sub-agents'."""

    def __init__(self, scene, session=None, agent="main", cwd="/work/shop"):
        self.scene, self.agent, self.id = scene, agent, scene.next()[0]
        self.session, self.cwd = session or self.id, cwd
        self.folder = f"projects/{cwd.replace('/', '-')}"
        name = f"{session}/subagents/agent-{self.id}" if session else self.id
        self.path = f"{self.folder}/{name}.jsonl"

    def line(self, template, **fields):
        uuid, time = self.scene.next()
        own = {"uuid": uuid, "timestamp": time, "sessionId": self.session, "cwd": self.cwd}
        record = template | own | {"isSidechain": self.id != self.session} | fields
        self.scene.write(self.path, record)
        return record

    def user(self, content, **fields):
        return self.line({"type": "user"}, message={"role": "user", "content": content}, **fields)

    def queued(self, prompt, **fields):
        attachment = {"type": "queued_command", "prompt": prompt, "commandMode": "prompt"}
        self.line({"type": "attachment"}, attachment=attachment | fields)

    def usage(self, **more):
        names = "input_tokens", "cache_read_input_tokens", "output_tokens"
        counts = dict(zip(names, self.scene.bill(self.agent), strict=True))
        usual = recorded("claude_code", '"type":"assistant"')["message"]["usage"]
        return usual | {"cache_creation_input_tokens": 0, "cache_creation": {}} | counts | more

    def call(self, *tools, text="Done.", **usage):
        """One model call, with a line for each block. Returns its tool calls' ids."""
        template = recorded("claude_code", '"type":"assistant"')
        message = template["message"] | {"id": self.scene.next()[0], "usage": self.usage(**usage)}
        message["stop_reason"] = "tool_use" if tools else "end_turn"
        uses = [
            {"type": "tool_use", "id": self.scene.next()[0], "name": name, "input": arguments}
            for name, arguments in tools
        ]
        for block in uses or [{"type": "text", "text": text}]:
            self.line(template, message=message | {"content": [block]})
        return [use["id"] for use in uses]

    def result(self, tool, text="ok", is_error=False, **details):
        block = {"type": "tool_result", "tool_use_id": tool, "content": text, "is_error": is_error}
        self.user([block], toolUseResult=details)

    def use(self, name, result="ok", is_error=False, **arguments):
        self.result(*self.call((name, arguments)), result, is_error)

    def child(self, tool, agent, task, has_meta=True):
        child = ClaudeCode(self.scene, self.session, agent, self.cwd)
        if has_meta:
            meta = {"agentType": agent, "toolUseId": tool}
            meta |= {"parentAgentId": self.id} if self.id != self.session else {}
            self.scene.write(child.path.replace(".jsonl", ".meta.json"), meta)
        else:
            child.path = f"{self.folder}/agent-{child.id}.jsonl"
        child.user(task)
        return child

    def spawn(self, agent, task):
        [tool] = self.call(("Agent", {"subagent_type": agent, "prompt": task}))
        child = self.child(tool, agent, task)
        self.result(tool, status="async_launched", agentId=child.id)
        return child

    def notice(self, child):
        text = f"<task-notification>\n<task-id>{child.id}</task-id>"
        self.user(text, origin={"kind": "task-notification"})

    def side_line(self, parent, **attachment):
        uuid, time = self.scene.next()
        record = recorded("claude_code", '"type":"model_call"') | {"attachment": attachment}
        path = f"{self.folder}/{self.session}/subagents/model-calls/calls.jsonl.record"
        self.scene.write(path, record | {"uuid": uuid, "timestamp": time, "parentUuid": parent})
        return uuid

    def start_compaction(self, model="claude-sonnet-4-5"):
        own = {"agentId": self.id} if self.id != self.session else {}
        runs = [own, {"agentId": "model-calls"}]
        return self.side_line(None, sent={"model": model, "from": {"runs": runs}})

    def end_compaction(self, start):
        self.side_line(start, came={"requestId": start, "usage": self.usage()})
        self.user("A summary.", isCompactSummary=True)

    def fork(self, records=None, mark=lambda session: {"requestSessionId": session}):
        fork = ClaudeCode(self.scene, cwd=self.cwd)
        for record in records or self.scene.lines(self.path):
            origin = mark(self.id) if record["type"] == "assistant" else {}
            self.scene.write(fork.path, origin | record | {"sessionId": fork.id})
        return fork


class Codex:
    """A thread. An old one has only `token_count` events, and names its parent under `source`."""

    def __init__(self, scene, parent=None, role=None, is_old=False, **meta):
        self.scene, self.id, self.is_old = scene, scene.next()[0], is_old
        self.agent = (role or "default") if parent else "main"
        self.root = parent.root if parent else self.id
        self.name = f"{parent.name}/{self.id}" if parent else "/root"
        self.path, self.total = f"sessions/2026/12/26/rollout-{self.id}.jsonl", Counter()
        meta |= {"id": self.id, "cli_version": "0.120.0" if is_old else "0.177.3"}
        spawn = {"parent_thread_id": parent.id, "agent_role": role} if parent else {}
        if is_old:
            meta["source"] = {"subagent": {"thread_spawn": spawn}} if parent else "cli"
        else:
            meta |= spawn | {"session_id": self.root, "agent_path": self.name}
            meta = recorded("codex", '"session_meta"')["payload"] | meta
        self.line("session_meta", **meta)

    def line(self, kind, **payload):
        record = {"timestamp": self.scene.next()[1], "type": kind, "payload": payload}
        self.scene.write(self.path, record)

    def item(self, **item):
        self.line("event_msg", type="item_completed", item=item)

    def start(self, prompt=None, model="gpt-5"):
        self.model = model
        self.line("event_msg", type="task_started", turn_id=self.scene.next()[0])
        self.line("turn_context", model=model)
        if prompt:
            self.prompt(prompt)
        return self

    def prompt(self, text):
        if self.is_old:
            self.line("event_msg", type="user_message", message=text)
        else:
            self.item(type="UserMessage", content=[{"type": "text", "text": text}])

    def usage(self):
        fresh, cached, output = self.scene.bill(self.agent)
        last = {"input_tokens": fresh + cached, "cached_input_tokens": cached}
        self.total.update(last := last | {"output_tokens": output})
        if not self.is_old:
            response = self.scene.next()[0]
            self.line("token_usage_record", response_id=response, model=self.model, usage=last)
        info = {"total_token_usage": self.total, "last_token_usage": last}
        for _ in range(2):
            self.line("event_msg", type="token_count", info=info)

    def call(self, name, **arguments):
        tool, text = self.scene.next()[0], json.dumps(arguments)
        self.line("response_item", type="function_call", name=name, arguments=text, call_id=tool)
        self.usage()
        return tool

    def output(self, tool, **result):
        text = json.dumps(result)
        self.line("response_item", type="function_call_output", call_id=tool, output=text)

    def send(self, name, other):
        tool = self.call(name, message="Go on.", target=other.id)
        if not self.is_old:
            kind = "started" if name == "spawn_agent" else "interacted"
            self.item(type="SubAgentActivity", id=tool, kind=kind, agent_thread_id=other.id)
        self.output(tool, agent_id=other.id)

    def receive(self, author, kind="MESSAGE"):
        item = recorded("codex", "Message Type: NEW_TASK")["payload"] | {"author": author.name}
        self.line("response_item", **json.loads(json.dumps(item).replace("NEW_TASK", kind)))

    def spawn(self, role=None):
        child = Codex(self.scene, self, role, self.is_old)
        self.send("spawn_agent", child)
        if self.is_old:
            return child.start("Go on.")
        child.start().receive(self, "NEW_TASK")
        return child

    def finish(self):
        content = [{"type": "output_text", "text": "Done."}]
        self.line("response_item", type="message", role="assistant", content=content)
        self.usage()
        self.line("event_msg", type="task_complete")


class OpenClaw:
    """A session in the older layout. One with no key is not in the index."""

    def __init__(self, scene, agent, key="main", spawner=None, **header):
        self.scene, (self.id, time) = scene, scene.next()
        self.agent_id, self.key = agent, f"agent:{agent}:{key}"
        self.agent = f"{agent}/subagent" if spawner and spawner.agent_id == agent else agent
        self.path = f"agents/{agent}/sessions/{self.id}.jsonl"
        header = recorded("openclaw_jsonl", '"type":"session"') | header
        scene.write(self.path, header | {"id": self.id, "timestamp": time})
        path = (scene.folder / self.path).with_name("sessions.json")
        index = json.loads(path.read_text()) if path.exists() else {}
        index[self.key] = {"sessionId": self.id, "spawnedBy": spawner and spawner.key}
        path.write_text(json.dumps(index))

    def line(self, **message):
        event, time = self.scene.next()
        record = {"type": "message", "id": event, "timestamp": time, "message": message}
        self.scene.write(self.path, record)

    def user(self, text, **provenance):
        self.line(role="user", content=text, provenance=provenance)

    def receive(self, sender, text):
        self.user(
            text, kind="inter_session", sourceTool="sessions_send", sourceSessionKey=sender.key
        )

    def call(self, *tools, usage=None, **fields):
        counts = zip(("input", "cacheRead", "output"), self.scene.bill(self.agent), strict=True)
        blocks = [
            {"type": "toolCall", "id": self.scene.next()[0], "name": name, "arguments": arguments}
            for name, arguments in tools
        ]
        message = recorded("openclaw_jsonl", "The researcher is on it.")["message"] | fields
        message |= {"responseId": self.scene.next()[0], "timestamp": None}
        message |= {"content": blocks, "stopReason": "toolUse"} if tools else {}
        self.line(**message | {"usage": dict(counts) | (usage or {})})
        return [block["id"] for block in blocks]

    def result(self, tool, **details):
        self.line(role="toolResult", toolCallId=tool, content="ok", details=details)

    def send(self, other, text):
        arguments = {"sessionKey": other.key, "message": text, "timeoutSeconds": 0}
        self.result(*self.call(("sessions_send", arguments)), status="accepted")
        other.receive(self, text)

    def spawn(self, *agents, is_fork=False):
        tasks = [f"Task {self.scene.next()[0]}" for _ in agents]
        requests = ({"agentId": a, "task": task} for a, task in zip(agents, tasks, strict=True))
        tools = self.call(*(("sessions_spawn", each) for each in requests))
        header, children = {"parentSession": self.path} if is_fork else {}, []
        for agent, task, tool in zip(agents, tasks, tools, strict=True):
            children.append(
                child := OpenClaw(self.scene, agent, f"subagent:{tool}", self, **header)
            )
            self.scene.write(child.path, *self.scene.lines(self.path)[1:] if is_fork else [])
            self.result(tool, status="accepted", childSessionKey=child.key)
            child.user(f"[Subagent Context] Help.\n\n[Subagent Task]\n\n{task}")
        return children
