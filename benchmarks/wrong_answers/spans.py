"""Turns a written-down run into spans in the GenAI conventions. Times and tokens are made up."""

import hashlib
import json

from hoptrace_analysis.model.span import Span

_START_NS = 1_796_083_200 * 10**9  # 2026-12-01T00:00Z
_MS = 10**6


def digest(*names, length=16):
    return hashlib.sha256("/".join(names).encode()).hexdigest()[:length]


def text(role, content):
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def request_part(name, arguments):
    return {"type": "tool_call", "name": name, "arguments": arguments}


def reply(result):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "response": result}]}


class Recorder:
    """A step `s1` has the span `s1`. If it is a request, the model call behind it is `s1?`."""

    def __init__(self, run_id):
        self.run_id, self.trace_id = run_id, digest(run_id, length=32)
        self.spans = []
        self._now = _START_NS + int(self.trace_id[:4], 16) * 10**9

    def begin(self, step, parent, name, operation=None):
        self._now += _MS
        span_id, parent_id = digest(self.run_id, step), parent and parent.span_id
        self.spans.append(span := Span(self.trace_id, span_id, parent_id, name, self._now, 0))
        if operation:
            span.name = f"{operation} {name}"
            span.attributes["gen_ai.operation.name"] = operation
        return span

    def end(self, span, attributes, error=None):
        self._now += 100 * _MS
        span.end_ns, span.status_code, span.status_message = self._now, 2 if error else 0, error
        for key, value in attributes.items():
            span.attributes[key] = value if isinstance(value, str | int) else json.dumps(value)

    def chat(self, step, parent, history, answer, tools):
        attributes = {
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.usage.input_tokens": len(json.dumps(history)) // 4,
            "gen_ai.usage.output_tokens": len(json.dumps(answer)) // 4,
            "gen_ai.input.messages": history,
            "gen_ai.output.messages": [answer],
        } | ({"gen_ai.tool.definitions": tools} if tools else {})
        self.end(self.begin(step, parent, "gpt-4o", "chat"), attributes)
        history.append(answer)

    def tool(self, step, parent, name, arguments, result, error=None):
        attributes = {
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.arguments": arguments,
            "gen_ai.tool.call.result": result,
        }
        self.end(self.begin(step, parent, name, "execute_tool"), attributes, error)

    def end_exchange(self, span, asked, answered, agent=None):
        attributes = {
            "gen_ai.input.messages": [text("user", asked)],
            "gen_ai.output.messages": [text("assistant", answered)],
        }
        self.end(span, attributes | ({"gen_ai.agent.name": agent} if agent else {}))


def team_spans(run):
    """The spans of a run in the format that runs/README.md describes."""
    recorder, turns = Recorder(run["id"]), {turn["id"]: turn for turn in run["turns"]}

    def play(turn, parent):
        span = recorder.begin(turn["id"], parent, turn["agent"], "invoke_agent")
        history = [text("system", turn["system"])] if turn.get("system") else []
        history.append(text("user", turn["input"]))
        for step in turn["steps"]:
            play_step(step, span, history, turn.get("tools"))
        recorder.end_exchange(span, turn["input"], turn["output"], turn["agent"])
        return turn["output"]

    def play_step(step, span, history, tools):
        if step["type"] == "model":
            recorder.chat(step["id"], span, history, text("assistant", step["output"]), tools)
        elif step["type"] == "code":
            code = recorder.begin(step["id"], span, "step")
            recorder.chat(f"{step['id']}?", code, history, text("assistant", step["output"]), None)
            recorder.end(code, {"output.value": step["observation"]}, step.get("error"))
            history.append(text("user", f"Observation:\n{step['observation']}"))
        else:
            delegate = turns.get(step.get("turn"))
            name = delegate["agent"] if delegate else step["name"]
            arguments = {"task": delegate["input"]} if delegate else step["arguments"]
            answer = {"role": "assistant", "parts": [request_part(name, arguments)]}
            recorder.chat(f"{step['id']}?", span, history, answer, tools)
            result = play(delegate, span) if delegate else step["result"]
            if not delegate:
                recorder.tool(step["id"], span, name, arguments, result, step.get("error"))
            history.append(reply(result))

    root = recorder.begin("request", None, "team", "invoke_workflow")
    for turn in run["turns"]:
        if not turn.get("parent"):
            play(turn, root)
    recorder.end_exchange(root, run["request"], run["answer"])
    return recorder.spans


def chat_spans(run_id, messages, tools):
    """The spans of a log in OpenAI's chat format. Each step is named by its position."""
    recorder, history, requested = Recorder(run_id), [], {}
    root = recorder.begin("request", None, "conversation", "invoke_workflow")
    turn, asked, answered = None, "", ""
    for position, message in enumerate([*messages, {"role": "user"}]):
        role, content, step = message["role"], message.get("content") or "", str(position)
        if role in ("system", "user"):
            if turn:
                recorder.end_exchange(turn, asked, answered, "support")
            turn, asked, answered = None, content, ""
            history.append(text(role, content))
            continue
        turn = turn or recorder.begin(f"turn {step}", root, "support", "invoke_agent")
        if role == "tool":
            recorder.tool(step, turn, *requested[message["tool_call_id"]], content)
            history.append(reply(content))
            continue
        answer = text("assistant", content) if content else {"role": "assistant", "parts": []}
        for call in message.get("tool_calls") or ():
            function = call["function"]
            requested[call["id"]] = function["name"], json.loads(function["arguments"])
            answer["parts"].append(request_part(*requested[call["id"]]))
        recorder.chat(step, turn, history, answer, tools)
        answered = content or answered
    recorder.end(root, {})
    return recorder.spans
