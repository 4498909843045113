"""The server as a process: its store, its streams, and the limits on SQL."""

import os
import subprocess
import sys
import time

import anyio
import pytest
from mcp import Client, StdioServerParameters

from hoptrace_collector import connect
from support.assistant import assistant
from support.literal import job
from support.processes import HOPTRACE, collector, report, run
from support.stores import fill

pytestmark = pytest.mark.slow

RUNAWAY = "select count(*) from range(1000000000) a, range(1000000000) b where a.range < b.range"


def test_a_missing_store_is_explained_and_read_once_it_exists(store):
    with assistant(store) as ai:
        calls = {"find_runs": {}, "postmortem": {}, "cost": {}, "why": {"text": "42"}}
        for tool, arguments in (calls | {"step": {"span": "ab"}}).items():
            reply = ai.call(tool, **arguments)
            assert "hoptrace demo" in reply.notes and str(store) in reply.one("caveats")[0]
        assert ["runs"] in ai.call("sql", query="show tables").rows
        assert not store.exists()
        fill(store, job())
        assert len(ai.call("find_runs").all("run_id")) == 1


def test_other_commands_and_a_collector_work_between_calls(store):
    fill(store, job())
    with assistant(store) as ai:
        before = ai.call("cost").text
        assert len(report("runs", "--store", store)) == 1
        with collector(store) as server:
            assert ai.call("cost").text == before
            with assistant(server.url) as remote:
                assert remote.call("cost").text == before
        assert ai.call("cost").text == before


def test_a_caveat_is_in_every_answer_until_it_is_fixed(store):
    fill(store, job())
    (store / "prices.toml").write_text("not toml")
    with assistant(store) as ai:
        for tool in ("cost", "cost", "postmortem"):
            assert "last valid prices" in ai.call(tool).one("caveats")[0]
        (store / "prices.toml").unlink()
        assert ai.call("cost").all("caveats") == []


def test_sql_cannot_write_read_files_or_run_on(store, tmp_path):
    fill(store, job())
    (private := tmp_path / "private.csv").write_text("word\nswordfish\n")
    with assistant(store, HOPTRACE_QUERY_SECONDS="2") as ai:
        for query in (
            "delete from internal.spans",
            "select 1; drop view runs",
            f"copy runs to '{tmp_path}/out.csv'",
            f"attach '{tmp_path}/out.db'",
            f"from read_text('{private}')",
            f"from '{private}'",
        ):
            assert "swordfish" not in ai.error("sql", query=query)
        started = time.monotonic()
        assert "was stopped" in ai.error("sql", query=RUNAWAY)
        assert time.monotonic() - started < 15
        assert ai.call("sql", query="select count(*) from spans").rows[1] == [3]
    assert list(tmp_path.glob("out.*")) == []


def test_stray_output_goes_to_standard_error(store, tmp_path):
    program = """
import os
from hoptrace_cli import main
from hoptrace_cli.mcp import calls

def noisy(target):
    print("from Python", flush=True)
    os.write(1, b"from a library")
    return []

calls.lake_caveats = noisy
main.main()
"""
    log = tmp_path / "stderr"
    with log.open("w") as stderr, assistant(store, stderr, [sys.executable, "-c", program]) as ai:
        ai.call("find_runs")
    assert "from Python\nfrom a library" in log.read_text()


def test_the_server_is_not_traced_where_every_process_is(store, tmp_path):
    fill(store, job())
    (tmp_path / "sitecustomize.py").write_text("import hoptrace\nhoptrace.init()\n")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with assistant(store, PYTHONPATH=path, HOPTRACE_STORE=str(store)) as ai:
        ai.call("postmortem")
    assert connect(store).sql("select count(*) from spans").item() == 3


def test_a_client_of_the_newest_protocol_is_served_and_its_calls_may_overlap(store):
    fill(store, job())
    program, *arguments = [*HOPTRACE, "mcp", "--store", str(store)]
    server = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
    texts = []

    async def ask(client):
        texts.append((await client.call_tool("cost")).content[0].text)

    async def talk():
        async with Client(server) as client, anyio.create_task_group() as calls:
            assert client.protocol_version >= "2026" and "postmortem" in client.instructions
            for _ in range(4):
                calls.start_soon(ask, client)

    anyio.run(talk)
    assert ["$0.00200" in text for text in texts] == [True] * 4


def test_it_ends_quietly_when_the_client_goes(store):
    done = run([*HOPTRACE, "mcp", "--store", store], input="")
    assert (done.stdout, done.stderr) == ("", "")


def test_other_commands_do_not_load_the_server():
    loaded = run([sys.executable, "-c", "import sys, hoptrace_cli.main; print(*sys.modules)"])
    assert not {"mcp", "anyio", "hoptrace_cli.mcp"} & set(loaded.stdout.split())


@pytest.mark.install
def test_it_serves_with_version_1_of_the_sdk(store, tmp_path):
    """The oldest version that is allowed, which is the one that CrewAI installs."""
    sdk = tmp_path / "sdk"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", sdk]
    subprocess.run([*install, "mcp==1.30.0"], check=True)
    path = os.pathsep.join(filter(None, [str(sdk), os.environ.get("PYTHONPATH")]))
    assert str(sdk) in run([sys.executable, "-c", "import mcp; print(mcp)"], PYTHONPATH=path).stdout
    fill(store, job())
    with assistant(store, PYTHONPATH=path) as ai:
        assert "postmortem" in ai.greeting["instructions"]
        assert all(tool["annotations"]["readOnlyHint"] for tool in ai.tools())
        assert ai.call("cost").one("total")["cost"] == "$0.00200"
        assert "no run has an id" in ai.error("postmortem", run="ffffffffff")
