"""Delivering spans to the store, through the spool or a collector."""

import socket

import pytest

import hoptrace
from hoptrace._protocol import spool
from hoptrace_collector import connect
from support.agents import think
from support.processes import collector, report, run, script

PROGRAM = """
    import sys, hoptrace

    @hoptrace.agent
    def writer():
        with hoptrace.llm("gpt-4.1") as call:
            call.usage(input_tokens=1000, output_tokens=0)

    writer()
    assert not {"duckdb", "polars", "pyarrow", "streamlit"} & sys.modules.keys()
"""


def test_spans_reach_the_store_without_a_server_or_init(tmp_path):
    run(["git", "init", "--quiet"], cwd=tmp_path)
    assert script(tmp_path, PROGRAM).stderr == ""
    [row] = report("runs", cwd=tmp_path)
    assert (row["name"], row["service"], row["cost_usd"]) == ("writer", "app", 0.002)
    assert run(["git", "status", "--short"], cwd=tmp_path).stdout == "?? app.py\n"
    assert list((tmp_path / ".hoptrace" / "spool").iterdir()) == []


def test_the_endpoint_comes_from_hoptraces_variable_not_opentelemetrys(tmp_path, store):
    with collector(store) as server:
        script(tmp_path, PROGRAM, HOPTRACE_ENDPOINT=server.url)
        assert not (tmp_path / ".hoptrace").exists()
        script(tmp_path, PROGRAM, OTEL_EXPORTER_OTLP_ENDPOINT=server.url)
        assert connect(store).runs().height == connect(tmp_path / ".hoptrace").runs().height == 1


@pytest.mark.slow
def test_undelivered_spans_are_spooled_and_sent_later(tmp_path, store):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        endpoint = f"http://127.0.0.1:{port}"
        assert "they wait in" in script(tmp_path, PROGRAM, HOPTRACE_ENDPOINT=endpoint).stderr
    assert len(report("runs", cwd=tmp_path)) == 1
    with collector(store, "--port", port):
        script(tmp_path, PROGRAM + "    hoptrace.flush()", HOPTRACE_ENDPOINT=endpoint)
        assert connect(store).runs().height == 2


def test_a_running_collector_ingests_new_spool_files(traced, store):
    with collector(store):
        for count in (1, 2, 3):
            think()
            assert traced().runs().height == count


@pytest.mark.warns
def test_a_truncated_spool_file_loses_only_its_last_frame(traced, store, caplog):
    for _ in range(3):
        think()
        hoptrace.flush()
    [file] = (store / "spool").iterdir()
    file.write_bytes(file.read_bytes()[:-5])
    assert traced().runs().height == 2
    assert "damaged" in caplog.text
    assert [path.suffix for path in (store / "spool").iterdir()] == [".damaged"]


@pytest.mark.warns
def test_a_spool_file_in_a_newer_format_is_kept(traced, store, caplog):
    file = spool.prepare(store) / "local-1.claimed"
    file.write_bytes(b"hoptrace-spool 2\n...")
    assert traced().runs().is_empty()
    assert (file.exists(), "upgrade" in caplog.text) == (True, True)


def test_init_rejects_an_endpoint_that_is_not_a_url():
    with pytest.raises(ValueError, match="must be a URL"):
        hoptrace.init(endpoint="localhost:4318")
