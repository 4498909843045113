"""The real `openai` and `anthropic` clients, against a scripted server."""

import socket
import threading

import anthropic
import openai
import pytest

import hoptrace
from support.agents import started
from support.model_clients import CALL_STYLES, CLAUDE, GPT, STREAM
from support.stores import agents


@pytest.mark.parametrize("style", CALL_STYLES)
def test_a_call_is_recorded_once_with_the_servers_counts(traced, server, style):
    hoptrace.agent("a")(lambda: len([CALL_STYLES[style]() for _ in range(2)]))()
    row = agents(traced())["a"]
    assert (row["model_calls"], row["unpriced_calls"]) == (2, 0)
    for column in ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"):
        assert row[column] == sum(usage[column] for usage in server.ledger)


@pytest.mark.parametrize("client", ["openai", "anthropic"])
def test_a_stream_closed_early_is_a_call_of_unknown_cost(traced, server, client):
    server.script = lambda _: {"text": "Hi.", "padding": 100_000}  # More than one read takes.

    @hoptrace.agent
    def impatient():
        if client == "openai":
            stream = openai.OpenAI().chat.completions.create(**GPT, **STREAM)
        else:
            stream = anthropic.Anthropic().messages.create(**CLAUDE, stream=True)
        next(iter(stream))
        stream.close()

    impatient()
    row = agents(traced())["impatient"]
    assert [row[c] for c in ("model_calls", "unpriced_calls", "output_tokens", "cost_usd")] == [
        1,
        1,
        None,
        None,
    ]


@pytest.mark.parametrize("capture_content", [True, False])
def test_prompts_follow_the_content_and_redaction_settings(traced, server, store, capture_content):
    hoptrace.init(store=store, capture_content=capture_content, redact="hello")
    hoptrace.agent("a")(lambda: len([CALL_STYLES["chat"](), CALL_STYLES["messages"]()]))()
    stored = str(traced().sql("from spans").rows())
    assert ("Say hello" in stored, "Say [redacted]" in stored) == (False, capture_content)
    assert agents(traced())["a"]["model_calls"] == 2


def test_an_mcp_tools_authorization_is_masked(traced, server):
    tool = {"type": "mcp", "server_label": "docs", "authorization": "opaque token"}
    openai.OpenAI().responses.create(model="gpt-4o-mini", input="Hi.", tools=[tool])
    stored = str(traced().sql("from spans").rows())
    assert ("server_label" in stored, "opaque" in stored) == (True, False)


def test_a_download_arrives_as_it_is_sent(traced):
    has_first_chunk = threading.Event()

    def serve(listener):
        with listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nfirst")
            connection.sendall(b"last" if has_first_chunk.wait(10) else b"late")

    with socket.create_server(("127.0.0.1", 0)) as listener, hoptrace.agent("a"):
        started(serve, listener)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        files = openai.OpenAI(base_url=url, api_key="none").files
        with files.with_streaming_response.content("file-1") as response:
            chunks = [has_first_chunk.set() or chunk for chunk in response.iter_bytes()]
    assert chunks == [b"first", b"last"]
