"""The two scripted parts of a run: the model's endpoint, and the tools' results."""

import builtins
import json
from collections import deque

import httpx2
from opentelemetry import trace

from code_agents.script import ScriptError, kind_of

_STOCK_PLAN = {
    "facts": "### 1. Facts given in the task\nThe task, as it is stated above.",
    "plan": "1. Gather what is still missing.\n2. Check it.\n3. Give the final answer.",
}
_OUT_OF_STEPS = "Based on the above, please provide an answer"
_CHARS_PER_TOKEN = 4
_CACHE_BLOCK, _MIN_CACHED = 128, 1024  # Tokens.


class Misfit(BaseException):
    """Carries a ScriptError past the agents, which catch every Exception and go on."""


class Scripted:
    def __init__(self, script):
        self.calls = deque(enumerate(script["calls"], 1))
        self.results = deque()
        self.played = {}  # For each model call's span id, its number in the script.
        self.aside = None  # The next answer, if it is not an agent that asks.
        self._has_given_facts = False
        self._cached = set()

    def respond(self, request):
        """Answer a request to OpenAI's chat completions."""
        body = json.loads(request.content)
        message = {"role": "assistant", "content": None} | self._message(body)
        tokens = [len(text) // _CHARS_PER_TOKEN for text in (request.content, json.dumps(message))]
        reason = "tool_calls" if "tool_calls" in message else "stop"
        usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}
        usage["prompt_tokens_details"] = {"cached_tokens": self._cached_tokens(body)}
        completion = {
            "id": f"chatcmpl-{trace.get_current_span().get_span_context().span_id:x}",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": usage | {"total_tokens": sum(tokens)},
        }
        return httpx2.Response(200, json=completion)

    def result(self, tool):
        if not self.results:
            raise Misfit(f"{tool} ran after call {self._last_number()}, and has no result")
        _, result = self.results.popleft()
        if isinstance(result, str):
            return result
        name, _, message = result["raises"].partition(": ")
        kind = getattr(builtins, name, None) or type(name, (Exception,), {})
        raise kind(message)

    def take(self, *kinds):
        if not self.calls:
            raise Misfit(f"the calls ran out, but an agent wants one of {kinds}")
        number, call = self.calls.popleft()
        if kind_of(call) not in kinds:
            raise Misfit(f"call {number} is `{kind_of(call)}`, but an agent wants one of {kinds}")
        # A delegate's tools run before the rest of its manager's code.
        self.results.extendleft((number, each) for each in reversed(call.get("results", ())))
        self._mark(number)
        return call

    def check_finished(self):
        if self.calls:
            raise ScriptError(f"the run ended before call {self.calls[0][0]}")
        if self.results:
            raise ScriptError(f"no tool took a result of call {self.results[0][0]}")

    def _cached_tokens(self, body):
        """As OpenAI does, cache the longest start that an earlier prompt had."""
        prompt = json.dumps([body.get("tools"), body["messages"]], separators=(",", ":"))
        size = _CACHE_BLOCK * _CHARS_PER_TOKEN
        starts = {prompt[:end] for end in range(size, len(prompt), size)}
        tokens = len(starts & self._cached) * _CACHE_BLOCK
        self._cached |= starts
        return tokens if tokens >= _MIN_CACHED else 0

    def _message(self, body):
        stop = body.get("stop") or ()
        if self.aside is not None:
            answer, self.aside = self.aside, None
            return {"content": answer()}
        if "Observation:" in stop:
            return self._step(body, stop)
        if _OUT_OF_STEPS in json.dumps(body["messages"][-1]):
            return {"content": self.take("text")["text"]}
        return {"content": self._plan(is_last_part="<end_plan>" in stop)}

    def _step(self, body, stop):
        call = self.take("tool" if body.get("tools") else "code", "text")
        if "tool" in call:
            function = {"name": call["tool"], "arguments": json.dumps(call.get("arguments", {}))}
            request = {"id": f"call_{len(self.played)}", "type": "function", "function": function}
            return {"tool_calls": [request]}
        if "text" in call:
            return {"content": call["text"]}
        code = call["code"]
        block = f"<code>\n{code}\n" if "</code>" in stop else f"\nCode:\n```py\n{code}\n```"
        return {"content": f"Thought: {call.get('thought', '')}\n{block}"}

    def _plan(self, is_last_part):
        """Early versions ask for the facts and the plan in two calls, and later ones in one."""
        call = _STOCK_PLAN
        if self.calls and "plan" in self.calls[0][1]:
            number, call = self.calls.popleft() if is_last_part else self.calls[0]
            self._mark(number)
        facts = call.get("facts", _STOCK_PLAN["facts"])
        had_facts, self._has_given_facts = self._has_given_facts, not is_last_part
        if not is_last_part:
            return facts
        whole = f"## 1. Facts survey\n{facts}\n\n## 2. Plan\n{call['plan']}"
        return call["plan"] if had_facts else whole

    def _mark(self, number):
        self.played[trace.get_current_span().get_span_context().span_id] = number

    def _last_number(self):
        return max(self.played.values(), default=0)
