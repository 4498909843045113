"""Calling agents in another process, with the trace in HTTP headers (A2A) or `_meta` (MCP)."""

import json
import multiprocessing
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import hoptrace


@hoptrace.agent
def researcher(params):
    return f"notes on {params['topic']}"


@hoptrace.agent
def librarian(params):
    return f"sources on {params['arguments']['topic']}"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        params = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["params"]
        if self.path == "/mcp":
            with hoptrace.receive(params.get("_meta")):
                result = librarian(params)
        else:
            with hoptrace.receive(self.headers):
                result = researcher(params)
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": 1, "result": result}).encode())


def serve(ports):
    server = HTTPServer(("127.0.0.1", 0), Handler)
    ports.put(server.server_port)
    server.serve_forever()


def call(url, method, params, headers):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    with urllib.request.urlopen(urllib.request.Request(url, body, headers)) as reply:
        return json.load(reply)["result"]


@hoptrace.agent
def planner(url, topic):
    task = {"topic": topic}
    with hoptrace.send(task, to="researcher") as headers:
        print(call(f"{url}/a2a", "message/send", task, headers))
    with hoptrace.send(task, to="librarian") as headers:
        params = {"name": "find_sources", "arguments": task, "_meta": headers}
        print(call(f"{url}/mcp", "tools/call", params, {}))


if __name__ == "__main__":
    ports = multiprocessing.Queue()
    remote = multiprocessing.Process(target=serve, args=(ports,))
    remote.start()
    planner(f"http://127.0.0.1:{ports.get()}", "heat pumps")
    remote.terminate()
    remote.join()
