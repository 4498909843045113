"""A scripted model server on loopback that speaks OpenAI's and Anthropic's wire formats.

Its ledger of billed calls is the truth that reports are checked against. It uses the standard
library alone, so that it runs in any framework's environment.
"""

import json
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def says_hello(request):
    return {"text": "Hello from the script."}


@contextmanager
def model_server(script=says_hello):
    """Yields the server, with its `url` and `ledger`.

    `script(request)` returns {"text": ...} or {"tool": name, "arguments": {...}}, and may add the
    "agent" to book the call to, the "model" that answers, if not the one asked for, and lines of
    "padding" after a stream's first event.
    """
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.ledger, server.script, server.lock = [], script, threading.Lock()
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
        thread.join()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.script(request)
        is_anthropic = "/messages" in self.path
        with self.server.lock:
            number = len(self.server.ledger) + 1
            bill = {
                "agent": answer.get("agent"),
                "model": answer.get("model", request["model"]),
                "input_tokens": 2000 + 37 * number,
                "output_tokens": 100 + 11 * number,
                "cache_read_tokens": 1024,
                "cache_write_tokens": 300 if is_anthropic else 0,
            }
            self.server.ledger.append(bill)
        speak = _message if is_anthropic else _response if "/responses" in self.path else _chat
        whole, events = speak(request, answer, bill)
        if request.get("stream"):
            first, *rest = map(_event, events)
            body = "".join((first, ": wait\n" * answer.get("padding", 0), *rest))
        else:
            body = json.dumps(whole)
        self.send_response(200)
        self.send_header(
            "Content-Type", "text/event-stream" if request.get("stream") else "application/json"
        )
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with suppress(ConnectionError):  # A client may stop reading.
            self.wfile.write(body.encode())


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _id(prefix):
    return prefix + uuid.uuid4().hex[:24]


def _chat(request, answer, bill):
    message = {"role": "assistant", "content": answer.get("text")}
    if "tool" in answer:
        function = {"name": answer["tool"], "arguments": json.dumps(answer.get("arguments", {}))}
        message["tool_calls"] = [
            {"index": 0, "id": _id("call_"), "type": "function", "function": function}
        ]
    finish = "tool_calls" if "tool" in answer else "stop"
    usage = {
        "prompt_tokens": bill["input_tokens"],
        "completion_tokens": bill["output_tokens"],
        "total_tokens": bill["input_tokens"] + bill["output_tokens"],
        "prompt_tokens_details": {"cached_tokens": bill["cache_read_tokens"]},
    }
    head = {"id": _id("chatcmpl-"), "created": 1, "model": bill["model"]}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    chunk = head | {"object": "chat.completion.chunk"}
    events = [
        chunk | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
    ]
    if (request.get("stream_options") or {}).get("include_usage"):
        events.append(chunk | {"choices": [], "usage": usage})
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, [
        *events,
        "[DONE]",
    ]


def _response(request, answer, bill):
    text = {"type": "output_text", "text": answer["text"], "annotations": []}
    item = {
        "type": "message",
        "id": _id("msg_"),
        "role": "assistant",
        "status": "completed",
        "content": [text],
    }
    whole = {
        "id": _id("resp_"),
        "object": "response",
        "created_at": 1,
        "model": bill["model"],
        "status": "completed",
        "output": [item],
        "usage": {
            "input_tokens": bill["input_tokens"],
            "output_tokens": bill["output_tokens"],
            "total_tokens": bill["input_tokens"] + bill["output_tokens"],
            "input_tokens_details": {
                "cached_tokens": bill["cache_read_tokens"],
                "cache_write_tokens": 0,
            },
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }
    begun = whole | {"status": "in_progress", "output": [], "usage": None}
    return whole, [
        {"type": "response.created", "sequence_number": 0, "response": begun},
        {"type": "response.completed", "sequence_number": 1, "response": whole},
    ]


def _message(request, answer, bill):
    usage = {
        "input_tokens": bill["input_tokens"]
        - bill["cache_read_tokens"]
        - bill["cache_write_tokens"],
        "output_tokens": bill["output_tokens"],
        "cache_read_input_tokens": bill["cache_read_tokens"],
        "cache_creation_input_tokens": bill["cache_write_tokens"],
    }
    whole = {
        "id": _id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": bill["model"],
        "content": [{"type": "text", "text": answer["text"]}],
        "stop_reason": "end_turn",
        "usage": usage,
    }
    begun = whole | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    return whole, [
        {"type": "message_start", "message": begun},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "text_delta", "text": answer["text"]},
        },
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": bill["output_tokens"]},
        },
        {"type": "message_stop"},
    ]
