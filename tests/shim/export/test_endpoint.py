"""What the shim does with each reply that the OTLP/HTTP specification describes."""

import socket
import ssl
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

import hoptrace
from hoptrace._export import processor
from support.agents import act, think
from support.processes import script

pytestmark = pytest.mark.warns
PROTOBUF = {"Content-Type": "application/x-protobuf"}
ACCEPT = (200, PROTOBUF, b"")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        if int(self.headers["Content-Length"]) > self.server.max_bytes:
            self.send_error(413)  # Without reading the body, as a proxy does.
            return
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = ExportTraceServiceRequest.FromString(body)
        self.names = [
            span.name.removeprefix("invoke_agent ")
            for resource in request.resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
            if span.name.startswith("invoke_agent") and span.end_time_unix_nano
        ]
        self.at = time.monotonic()
        self.server.requests.append(self)
        status, headers, reply = outcome = self.server.answer(self)
        self.server.accepted += self.names if outcome is ACCEPT else []
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(reply)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)


@contextmanager
def endpoint(answer=lambda request: ACCEPT, max_bytes=2**30):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.requests, server.accepted = answer, [], []
        server.max_bytes = max_bytes
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def send(*names):
    for name in names:
        act(name, think)
    assert hoptrace.flush()


def checks(db):
    return db.doctor()["check"].to_list()


@pytest.mark.parametrize(
    ("status", "check"),
    [(400, "quarantined_by_shim"), (413, "quarantined_by_shim"), (500, "held_by_shim")],
)
def test_a_refused_batch_is_kept_and_blocks_nothing(traced, store, status, check):
    later = [f"run{number}" for number in range(20)]
    with endpoint(
        lambda request: (status, {}, b"") if "bad" in request.names else ACCEPT
    ) as server:
        hoptrace.init(store=store, endpoint=server.url)
        send("bad")
        tries = sum("bad" in request.names for request in server.requests)
        for name in later:
            send(name)
        assert server.accepted == later
        assert sum("bad" in request.names for request in server.requests) == tries
        assert check in checks(traced())
        assert traced().sql("from spans where name = 'invoke_agent bad'").height == 1


def test_a_batch_that_is_too_large_is_split(traced, store):
    names = [f"run{number}" for number in range(9)]
    with endpoint(lambda request: (413, {}, b"") if len(request.names) > 2 else ACCEPT) as server:
        hoptrace.init(store=store, endpoint=server.url)
        send(*names)
        assert (server.accepted, checks(traced())) == (names, ["split_requests"])


@pytest.mark.parametrize(
    "reply",
    [
        (200, {"Content-Type": "text/html"}, b"<form>Sign in</form>"),
        (200, {"Content-Type": "application/json"}, b'{"error": "sign in"}'),
        (302, {"Location": "/login"}, b""),
        (503, {}, b""),
    ],
)
def test_only_an_otlp_reply_counts_as_delivery(traced, store, reply):
    with endpoint(lambda request: reply) as server:
        hoptrace.init(store=store, endpoint=server.url)
        send("first")
        server.answer = lambda request: ACCEPT
        send("second")
        assert sorted(server.accepted) == ["first", "second"]


def test_retry_after_is_honoured_even_by_a_flush(traced, store):
    replies = iter([(429, {"Retry-After": "1"}, b"")])
    with endpoint(lambda request: next(replies, ACCEPT)) as server:
        hoptrace.init(store=store, endpoint=server.url)
        send("first")
        for _ in range(200):
            if not server.accepted:
                time.sleep(0.05)
                send()
    assert server.accepted == ["first"]
    assert server.requests[1].at - server.requests[0].at >= 1


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_is_followed_and_the_token_stays_with_its_server(
    traced, store, monkeypatch, status
):
    monkeypatch.setenv("HOPTRACE_TOKEN", "secret")
    with endpoint() as new, endpoint(lambda _: (status, {"Location": new.url}, b"")) as old:
        hoptrace.init(store=store, endpoint=old.url)
        send("first")
    assert new.accepted == ["first"]
    tokens = [server.requests[0].headers["Authorization"] for server in (old, new)]
    assert tokens == ["Bearer secret", None]


def test_a_partial_success_is_reported_and_not_sent_again(traced, store):
    reply = ExportTraceServiceResponse(
        partial_success={"rejected_spans": 1, "error_message": "old"}
    )
    with endpoint(lambda request: (200, PROTOBUF, reply.SerializeToString())) as server:
        hoptrace.init(store=store, endpoint=server.url)
        send("first")
        send()
        assert [name for request in server.requests for name in request.names] == ["first"]
        assert checks(traced()) == ["rejected_by_endpoint"]


def test_held_spans_are_sent_by_the_next_process_that_is_accepted(tmp_path):
    program = "import hoptrace; hoptrace.agent({!r})(lambda: None)(); hoptrace.flush()"
    with endpoint(lambda request: (401, {}, b"")) as server:
        done = script(tmp_path, program.format("first"), HOPTRACE_ENDPOINT=server.url)
        assert "HTTP 401" in done.stderr
        server.answer = lambda request: ACCEPT
        script(tmp_path, program.format("second"), HOPTRACE_ENDPOINT=server.url)
    assert sorted(server.accepted) == ["first", "second"]


def test_a_proxy_sees_nothing_that_is_meant_for_loopback(traced, store, monkeypatch):
    with endpoint() as server, socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        hoptrace.init(store=store, endpoint=server.url)
        send("first")
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert server.accepted == ["first"]


def test_the_exporter_loads_no_certificates_for_each_request(traced, store, monkeypatch):
    """From Python 3.12, `urllib` does so for each new opener, which took a fifth of a core."""
    loads = []
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *args: loads.append(args))
    with endpoint() as server:
        hoptrace.init(store=store, endpoint=server.url)
        for name in "abc":
            send(name)
    assert (server.accepted, loads) == (["a", "b", "c"], [])


@pytest.mark.parametrize("is_spooled", [False, True])
def test_a_batch_that_keeps_failing_blocks_nothing_and_is_sent_in_the_end(
    traced, store, is_spooled
):
    with endpoint(lambda request: (502, {}, b"") if "bad" in request.names else ACCEPT) as server:
        hoptrace.init(store=store, endpoint=server.url)
        if is_spooled:
            delivery = hoptrace._runtime._processor.delivery
            delivery._retry_after = float("inf")
        for name in ("first", "bad", "second", "third"):
            send(name)
        if is_spooled:
            delivery._retry_after = 0
        send(), send()
        assert server.accepted == ["first", "second", "third"]
        server.answer = lambda request: ACCEPT
        send()
        assert server.accepted == ["first", "second", "third", "bad"]


def send_large_batch(monkeypatch):
    """Send more than fits in one request, or in a socket's buffer. Return the agents' names."""
    monkeypatch.setattr(processor, "_INTERVAL_S", 60)
    send("first")
    names = [f"run{number}" for number in range(150)]
    for name in names:
        hoptrace.agent(name)(lambda text: text.upper())("ab c " * 6000)
    send()
    monkeypatch.undo()
    send()
    return ["first", *names]


def test_a_413_that_comes_before_the_end_of_the_request_splits_it(traced, store, monkeypatch):
    with endpoint(max_bytes=500_000) as server:
        hoptrace.init(store=store, endpoint=server.url)
        names = send_large_batch(monkeypatch)
        assert server.accepted == names


def test_the_accepted_part_of_a_batch_is_not_sent_again(traced, store, monkeypatch):
    replies = iter([(503, {}, b"")])
    with endpoint(
        lambda request: next(replies, ACCEPT) if "run149" in request.names else ACCEPT
    ) as server:
        hoptrace.init(store=store, endpoint=server.url)
        names = send_large_batch(monkeypatch)
        assert sorted(server.accepted) == sorted(names)


@pytest.mark.parametrize("body", [b'{"partialSuccess": {"new": 1}, "id": "1"}', b'{"id": "1"}'])
def test_unknown_fields_in_a_json_reply_are_ignored(traced, store, body):
    with endpoint(lambda request: (200, {"Content-Type": "application/json"}, body)) as server:
        hoptrace.init(store=store, endpoint=server.url)
        send("first")
        send()
        assert [name for request in server.requests for name in request.names] == ["first"]


def test_large_spans_are_encoded_and_sent_a_few_at_a_time(traced, store, monkeypatch):
    batches, encode = [], processor.encode
    monkeypatch.setattr(
        processor, "encode", lambda spans, *rest: batches.append(len(spans)) or encode(spans, *rest)
    )
    prompt = [{"role": "user", "content": f"{number} {'語 ' * 15_000}"} for number in range(40)]
    with endpoint(max_bytes=4 * 2**20) as server:
        hoptrace.init(endpoint=server.url, store=store)
        for _ in range(20):
            with hoptrace.llm("gpt-4.1", prompt=prompt):
                pass
        assert hoptrace.flush()
    assert max(batches) <= 3
    assert sum(int(request.headers["Content-Length"]) for request in server.requests) > 39e6
    assert list((store / "spool").glob("*")) == []  # Nothing was refused or split.


def test_large_spans_go_to_the_spool_while_the_endpoint_is_slow(traced, store, monkeypatch):
    monkeypatch.setattr(processor, "_MAX_QUEUED_BYTES", 100_000)
    may_answer = threading.Event()
    with endpoint(lambda _: may_answer.wait(10) and ACCEPT) as server:
        hoptrace.init(endpoint=server.url, store=store)
        for _ in range(10):
            with hoptrace.llm("gpt-4.1", prompt="word " * 6000):
                pass
        spooled = list((store / "spool").glob("*"))
        may_answer.set()
        assert hoptrace.flush()
    assert spooled
