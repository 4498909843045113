"""Nobody gets in who should not."""

import base64
import http.client
import json
import queue
import sys

import grpc
import psutil
import pytest

from hoptrace_collector import HoptraceError, connect
from hoptrace_collector.server.access import Access
from support.otlp import EXPORT, PROTOBUF, export, one_run
from support.processes import REPOSITORY, collector, hoptrace, post, run

QUERY = json.dumps({"sql": "select 1", "parameters": {}}).encode()
TOKENS = {"HOPTRACE_TOKEN": "reader", "HOPTRACE_INGEST_TOKEN": "sender"}
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": base64.b64encode(bytes(16)).decode(),
}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with collector(tmp_path_factory.mktemp("store"), "--allow-host", "traces.test", ui=True) as it:
        yield it


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with collector(tmp_path_factory.mktemp("store"), ui=True, **TOKENS) as it:
        yield it


def ask(url, path="/", body=None, **headers):
    connection = http.client.HTTPConnection(url.removeprefix("http://").rstrip("/"), timeout=60)
    connection.request("POST" if body else "GET", path, body, headers)
    reply = connection.getresponse()
    connection.close()
    return reply


def pages_of(server):
    return ask(server.url).headers["Location"]


def test_everything_listens_on_loopback(local):
    assert ask(pages_of(local)).status == 200
    family = [psutil.Process(local.pid), *psutil.Process(local.pid).children(recursive=True)]
    listening = {c.laddr for p in family for c in p.net_connections() if c.status == "LISTEN"}
    assert len(listening) == 3
    assert {address.ip.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}


@pytest.mark.parametrize("command", ["serve", "ui"])
def test_another_address_needs_a_token_or_a_flag(store, command):
    done = hoptrace(command, "--host", "0.0.0.0", "--store", store, check=False)
    [line] = done.stderr.splitlines()
    assert (done.returncode, "HOPTRACE_TOKEN" in line, "--no-auth" in line) == (1, True, True)


@pytest.mark.parametrize(
    "options", [{"ingest_token": "a"}, {"token": "a", "ingest_token": "a"}, {"token": "a b"}]
)
def test_tokens_that_would_not_guard_are_refused(options):
    with pytest.raises(HoptraceError, match="token"):
        Access.checked(**options)


def test_an_open_collector_answers_only_to_names_that_no_web_page_can_have():
    access = Access.checked("0.0.0.0", is_open=True, names=["traces.example.com"])
    names = ["collector:4318", "10.1.2.3", "[::1]:1", "host.docker.internal", "Traces.example.com"]
    assert all(map(access.answers_to, names))
    assert not any(map(access.answers_to, ["example.com", "localhost.example.com", "", "a@b"]))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "traces.test"}, 200),
        ({"Host": "example.com"}, 403),
        ({"Host": "127.0.0.1.example.com"}, 403),
        ({"Origin": "https://example.com"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
    ids=str,
)
def test_a_web_page_can_neither_post_nor_query(local, headers, status):
    assert post(local.traces, b"{}", **headers)[0] == status
    assert post(f"{local.url}/internal/query", QUERY, **headers)[0] == status
    assert post(f"{local.url}/internal/remove", b"{}", **headers)[0] == status
    assert ask(pages_of(local), **headers).status == status
    if status != 200:
        assert ask(pages_of(local), "/_stcore/stream", **UPGRADE, **headers).status == 403


@pytest.mark.parametrize(
    ("token", "sending", "reading"),
    [("", 401, 401), ("wrong", 401, 401), ("sender", 200, 403), ("reader", 200, 200)],
)
def test_what_each_token_opens(guarded, token, sending, reading):
    shown = {"Authorization": f"Bearer {token}"} if token else {}
    assert post(guarded.traces, b"{}", **shown)[0] == sending
    assert post(f"{guarded.url}/internal/query", QUERY, **shown)[0] == reading
    assert post(f"{guarded.url}/internal/remove", b"{}", **shown)[0] == reading
    assert ask(guarded.url, "/metrics", **shown).status == reading
    assert ask(pages_of(guarded), **shown).status == (200 if reading == 200 else 401)
    assert ask(guarded.url, "/healthz").status == 200
    try:
        export(guarded, b"", metadata=[("authorization", f"Bearer {token}")])
        code = grpc.StatusCode.OK
    except grpc.RpcError as error:
        code = error.code()
    assert code.name == ("OK" if sending == 200 else "UNAUTHENTICATED")


def test_grpc_calls_without_the_token_are_refused_before_they_send_anything(guarded):
    with grpc.insecure_channel(guarded.grpc) as channel:
        silence = queue.Queue()
        stalled = channel.stream_unary(EXPORT).future(iter(silence.get, None))
        assert stalled.exception(60).code() is grpc.StatusCode.UNAUTHENTICATED
        silence.put(None)


def test_langfuses_secret_key_serves_as_the_token(guarded):
    body = one_run(1)[0].SerializeToString()
    basic = "Basic " + base64.b64encode(b"pk-lf-any:sender").decode()
    url = f"{guarded.url}/api/public/otel/v1/traces"
    assert post(url, body, PROTOBUF, Authorization=basic)[0] == 200


def test_signing_in_to_the_dashboards_keeps_the_link(guarded):
    pages = pages_of(guarded)
    assert ask(pages, "/_stcore/stream", **UPGRADE).status == 403
    assert ask(pages, "/runs?user=u1", b"token=sender").status == 401
    welcome = ask(pages, "/runs?user=u1", b"token=reader")
    assert (welcome.status, welcome.headers["Location"]) == (303, "/runs?user=u1")
    cookie = welcome.headers["Set-Cookie"].partition(";")[0]
    assert "reader" not in cookie
    assert ask(pages, "/_stcore/stream", **UPGRADE, Cookie=cookie).status == 101


def test_the_shim_and_the_commands_take_the_token_from_the_environment(guarded, tmp_path):
    program = [sys.executable, REPOSITORY / "examples" / "quickstart.py"]
    run(program, cwd=tmp_path, HOPTRACE_ENDPOINT=guarded.url, HOPTRACE_INGEST_TOKEN="sender")
    assert (
        "researcher" in hoptrace("agents", "--store", guarded.url, HOPTRACE_TOKEN="reader").stdout
    )
    with pytest.raises(HoptraceError, match="needs a token; set HOPTRACE_TOKEN"):
        connect(guarded.url).runs()
    # Whoever can read the folder needs none.
    assert connect(guarded.store).runs().height
    assert (guarded.store / "hoptrace.address").stat().st_mode & 0o077 == 0
