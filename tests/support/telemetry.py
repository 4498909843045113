"""The recorded traces of Claude Code and Codex, and hand-made ones like them."""

import json

from hoptrace_collector.importers import reader
from support.literal import Trace
from support.processes import RECORDINGS

TELEMETRY = RECORDINGS.parent / "telemetry"
PROGRAMS = ("claude_code", "codex")


def recorded(program):
    return [s for part in reader.read(TELEMETRY / program / "traces.otlp.jsonl") for s in part]


def truth_of(program):
    return json.loads((TELEMETRY / program / "truth.json").read_text())


def usage(tokens):
    return {"gen_ai.usage.input_tokens": tokens[0], "gen_ai.usage.output_tokens": tokens[1]}


def event(name, **attributes):
    fields = {key.replace("__", "."): value for key, value in attributes.items()}
    return {"name": "event", "time_ns": 0, "attributes": {"event.name": name, **fields}}


class ClaudeCode(Trace):
    def __init__(self, start, end, prompt="<REDACTED>", session="s1"):
        super().__init__("com.anthropic.claude_code.tracing")
        self.session = session
        self.top = self.part("interaction", start, end, None, user_prompt=prompt)

    def part(self, kind, start, end, parent, **attributes):
        attributes = {"session.id": self.session} | {k: v for k, v in attributes.items() if v}
        return self.span(f"claude_code.{kind}", start, end, parent, attributes)

    def request(self, start, end, parent=None, tokens=(100, 10), response=None, **more):
        more |= {"gen_ai.response.id": response, **(usage(tokens) if tokens else {})}
        parent = parent or self.top
        return self.part("llm_request", start, end, parent, model="claude-haiku-4-5", **more)

    def use(self, name, start, end, parent=None, **more):
        """Return the span of the tool's execution."""
        tool = self.part("tool", start, end, parent or self.top, tool_name=name, **more)
        return self.part("tool.execution", start, end, tool)


class Codex(Trace):
    def __init__(self):
        super().__init__("codex_exec")

    def turn(self, thread, start, end, parent=None, total=None):
        attributes = {"thread.id": thread, "turn.id": f"{thread} {start}", "model": "gpt-4.1"}
        if total:
            names = (f"codex.turn.token_usage.{side}_tokens" for side in ("input", "output"))
            attributes |= dict(zip(names, total, strict=True))
        return self.span("session_task.turn", start, end, parent, attributes)

    def request(self, start, end, parent, tokens=(100, 10)):
        attempt = self.span("try_run_sampling_request", start, end, parent, {"model": "gpt-4.1"})
        if tokens:
            self.span("handle_responses", start + 0.5, start + 1, attempt, usage(tokens))
        return attempt

    def use(self, name, start, end, parent):
        attributes = {"tool_name": name, "codex.tool.phase": "dispatch"}
        return self.span(name, start, end, parent, attributes)


def bills(*runs):
    """Each agent's model calls and input tokens."""
    found = {}
    for call in (call for run in runs for call in run.calls if call.request):
        calls, tokens = found.get(call.step.turn.agent, (0, 0))
        found[call.step.turn.agent] = calls + 1, tokens + (call.request.usage.input or 0)
    return found


def tools(run):
    steps = (call.step for call in run.calls if not call.request)
    return [(step.turn.agent, step.label, step.error) for step in steps]
