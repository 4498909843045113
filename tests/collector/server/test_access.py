"""Access control for the collector and the dashboards: addresses, Host names and tokens."""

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

pytestmark = pytest.mark.slow

QUERY = json.dumps({"sql": "select 1", "parameters": {}}).encode()
TOKENS = {"HOPTRACE_TOKEN": "reader", "HOPTRACE_INGEST_TOKEN": "sender"}
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": base64.b64encode(bytes(16)).decode(),
}


@pytest.fixture(scope="module")
def without_tokens(tmp_path_factory):
    with collector(
        tmp_path_factory.mktemp("store"), "--allow-host", "traces.test", ui=True
    ) as server:
        yield server


@pytest.fixture(scope="module")
def with_tokens(tmp_path_factory):
    with collector(tmp_path_factory.mktemp("store"), ui=True, **TOKENS) as server:
        yield server


def request(url, path="/", body=None, **headers):
    connection = http.client.HTTPConnection(url.removeprefix("http://").rstrip("/"), timeout=60)
    connection.request("POST" if body else "GET", path, body, headers)
    reply = connection.getresponse()
    connection.close()
    return reply


def dashboards_url(server):
    return request(server.url).headers["Location"]


def test_everything_listens_on_loopback(without_tokens):
    assert request(dashboards_url(without_tokens)).status == 200
    processes = [
        psutil.Process(without_tokens.pid),
        *psutil.Process(without_tokens.pid).children(recursive=True),
    ]
    listening = {c.laddr for p in processes for c in p.net_connections() if c.status == "LISTEN"}
    assert len(listening) == 3
    assert {address.ip.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}


@pytest.mark.parametrize("command", ["serve", "ui"])
def test_another_address_needs_a_token_or_a_flag(store, command):
    result = hoptrace(command, "--host", "0.0.0.0", "--store", store, check=False)
    [line] = result.stderr.splitlines()
    assert (result.returncode, "HOPTRACE_TOKEN" in line, "--no-auth" in line) == (1, True, True)


@pytest.mark.parametrize(
    "options", [{"ingest_token": "a"}, {"token": "a", "ingest_token": "a"}, {"token": "a b"}]
)
def test_unsafe_tokens_are_rejected(options):
    with pytest.raises(HoptraceError, match="token"):
        Access.from_options(**options)


def test_without_auth_only_private_and_allowed_host_names_are_accepted():
    access = Access.from_options("0.0.0.0", is_open=True, names=["traces.example.com"])
    names = ["collector:4318", "10.1.2.3", "[::1]:1", "host.docker.internal", "Traces.example.com"]
    assert all(map(access.allows_host, names))
    assert not any(map(access.allows_host, ["example.com", "localhost.example.com", "", "a@b"]))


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
def test_a_web_page_can_neither_post_nor_query(without_tokens, headers, status):
    assert post(without_tokens.traces, b"{}", **headers)[0] == status
    assert post(f"{without_tokens.url}/internal/query", QUERY, **headers)[0] == status
    assert post(f"{without_tokens.url}/internal/remove", b"{}", **headers)[0] == status
    assert request(dashboards_url(without_tokens), **headers).status == status
    if status != 200:
        assert (
            request(dashboards_url(without_tokens), "/_stcore/stream", **UPGRADE, **headers).status
            == 403
        )


@pytest.mark.parametrize(
    ("token", "send_status", "read_status"),
    [("", 401, 401), ("wrong", 401, 401), ("sender", 200, 403), ("reader", 200, 200)],
)
def test_what_each_token_allows(with_tokens, token, send_status, read_status):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    assert post(with_tokens.traces, b"{}", **headers)[0] == send_status
    assert post(f"{with_tokens.url}/internal/query", QUERY, **headers)[0] == read_status
    assert post(f"{with_tokens.url}/internal/remove", b"{}", **headers)[0] == read_status
    assert request(with_tokens.url, "/metrics", **headers).status == read_status
    assert request(dashboards_url(with_tokens), **headers).status == (
        200 if read_status == 200 else 401
    )
    assert request(with_tokens.url, "/healthz").status == 200
    try:
        export(with_tokens, b"", metadata=[("authorization", f"Bearer {token}")])
        code = grpc.StatusCode.OK
    except grpc.RpcError as error:
        code = error.code()
    assert code.name == ("OK" if send_status == 200 else "UNAUTHENTICATED")


def test_grpc_calls_without_the_token_are_rejected_before_they_send_anything(with_tokens):
    with grpc.insecure_channel(with_tokens.grpc) as channel:
        no_messages = queue.Queue()
        stalled = channel.stream_unary(EXPORT).future(iter(no_messages.get, None))
        assert stalled.exception(60).code() is grpc.StatusCode.UNAUTHENTICATED
        no_messages.put(None)


def test_langfuses_secret_key_serves_as_the_token(with_tokens):
    body = one_run(1)[0].SerializeToString()
    basic = "Basic " + base64.b64encode(b"pk-lf-any:sender").decode()
    url = f"{with_tokens.url}/api/public/otel/v1/traces"
    assert post(url, body, PROTOBUF, Authorization=basic)[0] == 200


def test_signing_in_to_the_dashboards_keeps_the_link(with_tokens):
    url_of_pages = dashboards_url(with_tokens)
    assert request(url_of_pages, "/_stcore/stream", **UPGRADE).status == 403
    assert request(url_of_pages, "/runs?user=u1", b"token=sender").status == 401
    signed_in = request(url_of_pages, "/runs?user=u1", b"token=reader")
    assert (signed_in.status, signed_in.headers["Location"]) == (303, "/runs?user=u1")
    cookie = signed_in.headers["Set-Cookie"].partition(";")[0]
    assert "reader" not in cookie
    assert request(url_of_pages, "/_stcore/stream", **UPGRADE, Cookie=cookie).status == 101


def test_the_shim_and_the_commands_take_the_token_from_the_environment(with_tokens, tmp_path):
    program = [sys.executable, REPOSITORY / "examples" / "quickstart.py"]
    run(program, cwd=tmp_path, HOPTRACE_ENDPOINT=with_tokens.url, HOPTRACE_INGEST_TOKEN="sender")
    assert (
        "researcher"
        in hoptrace("agents", "--store", with_tokens.url, HOPTRACE_TOKEN="reader").stdout
    )
    with pytest.raises(HoptraceError, match="needs a token; set HOPTRACE_TOKEN"):
        connect(with_tokens.url).runs()
    # Anyone who can read the store's folder needs no token.
    assert connect(with_tokens.store).runs().height
    assert (with_tokens.store / "hoptrace.address").stat().st_mode & 0o077 == 0
