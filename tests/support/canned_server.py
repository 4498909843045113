"""A server on loopback that gives prepared answers in order, whatever it is asked.

It uses the standard library alone, so that it runs in any client's environment.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def canned_server(*answers):
    """Yields the server, with its `url`, the `answers` still to give and the `paths` asked for.

    An answer is a dict (JSON), a list of dicts (server-sent events) or (content type, bytes).
    """
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.answers, server.paths = list(answers), []
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
        thread.join()


def encode(answer):
    if isinstance(answer, dict):
        return "application/json", json.dumps(answer).encode()
    if isinstance(answer, list):
        names = (f"event: {each['type']}\n" if "type" in each else "" for each in answer)
        events = (f"{n}data: {json.dumps(e)}\n\n" for n, e in zip(names, answer, strict=True))
        return "text/event-stream", "".join(events).encode()
    return answer


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.paths.append(self.path)
        content_type, body = encode(self.server.answers.pop(0))
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST


def completion(model, usage, number=1, **fields):
    message = {"role": "assistant", "content": "Hi."}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    head = {"id": f"chatcmpl-{number}", "object": "chat.completion", "created": 1, "model": model}
    return head | {"choices": choices, "usage": usage, **fields}


def completion_events(whole):
    chunk = whole | {"object": "chat.completion.chunk", "usage": None}
    choice = {"index": 0, "delta": whole["choices"][0]["message"], "finish_reason": "stop"}
    return [chunk | {"choices": [choice]}, chunk | {"choices": [], "usage": whole["usage"]}]


def message(model, usage, number=1):
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model}
    content = [{"type": "text", "text": "Hi."}]
    return head | {"content": content, "stop_reason": "end_turn", "usage": usage}


def message_events(whole):
    usage = whole["usage"]
    at_end = {k: usage[k] for k in ("output_tokens", "server_tool_use", "iterations") if k in usage}
    at_start = {key: usage[key] for key in usage.keys() - at_end.keys()} | {"output_tokens": 1}
    begun = whole | {"content": [], "stop_reason": None, "usage": at_start}
    return [
        {"type": "message_start", "message": begun},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi."}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": at_end},
        {"type": "message_stop"},
    ]
