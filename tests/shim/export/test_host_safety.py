"""The shim never harms the program that it traces, and loses nothing however that ends."""

import signal
import socket
import subprocess
import sys
import textwrap
import time

import pytest

from hoptrace._protocol import spool
from hoptrace_collector import connect
from hoptrace_collector.otlp.protobuf import decode
from support.processes import collector, hoptrace, script
from support.stores import agents

PRELUDE = """
import os, signal, sys, time
import hoptrace

@hoptrace.agent
def worker(then=None):
    with hoptrace.llm("gpt-4.1") as call:
        call.usage(input_tokens=1000, output_tokens=0)
    return then and then()

"""


def program(tmp_path, body, **options):
    return script(tmp_path, PRELUDE + textwrap.dedent(body), **options)


def stored(tmp_path):
    return connect(tmp_path / ".hoptrace")


@pytest.mark.parametrize(
    ("body", "status", "calls"),
    [
        ("worker()", 0, 1),
        ("worker(lambda: 1 / 0)", 1, 1),
        ("worker(); os._exit(3)", 3, 1),
        ("worker(); os.kill(os.getpid(), signal.SIGTERM); time.sleep(30)", -signal.SIGTERM, 1),
        ("worker()\nif os.fork() == 0:\n worker(); os._exit(0)\nos.wait()", 0, 2),
        ("if os.fork() == 0:\n worker(); os._exit(0)\nos.wait()", 0, 1),
        ("import atexit; atexit.register(worker); worker()", 0, 2),
        (
            "signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))\n"
            "worker(); os.kill(os.getpid(), signal.SIGTERM); time.sleep(30)",
            7,
            1,
        ),
    ],
    ids=["normal", "exception", "_exit", "SIGTERM", "fork", "fork first", "atexit", "own handler"],
)
def test_nothing_is_lost_at_the_end(tmp_path, body, status, calls):
    done = program(tmp_path, body, check=False)
    assert (done.returncode, "hoptrace:" in done.stderr) == (status, False)
    row = agents(stored(tmp_path))["worker"]
    assert (row["turns"], row["model_calls"]) == (calls, calls)


@pytest.mark.slow
def test_a_burst_of_a_hundred_thousand_spans(tmp_path):
    program(tmp_path, "for _ in range(50_000): worker()")
    bodies = (
        body for file in (tmp_path / ".hoptrace/spool").iterdir() for body in spool.read(file)
    )
    assert len({s.span_id for body in bodies for s in decode(body).spans if s.end_ns}) == 100_000


def test_a_killed_run_is_incomplete_and_names_who_was_working(tmp_path):
    hang = "hoptrace.agent('boss')(worker)(lambda: print(flush=True) or time.sleep(60))"
    (tmp_path / "app.py").write_text(PRELUDE + hang)
    with subprocess.Popen(
        [sys.executable, "app.py"], cwd=tmp_path, stdout=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline()
            while stored(tmp_path).sql("from spans").height < 3:
                time.sleep(0.05)
        finally:
            process.kill()
    report = stored(tmp_path).postmortem()
    assert (report.status, report.cost_usd) == ("incomplete", 0.002)
    assert report.findings["summary"].item().endswith("boss, worker")


def test_a_store_that_cannot_be_written_is_one_warning(tmp_path):
    (tmp_path / "file").touch()
    body = "for _ in range(3): worker(); print(hoptrace.flush())"
    done = program(tmp_path, body, HOPTRACE_STORE=tmp_path / "file" / "store")
    assert (done.stdout.split(), len(done.stderr.splitlines())) == (["False"] * 3, 1)


def test_a_full_disk_is_one_warning_and_its_losses_are_counted(tmp_path):
    body = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        for _ in range(3):
            worker(); hoptrace.flush()
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        worker()
    """
    assert len(program(tmp_path, body).stderr.splitlines()) == 1
    assert stored(tmp_path).runs().height == 1
    assert stored(tmp_path).sql("select spans from losses").item() >= 6


def test_the_spool_has_a_limit_and_reports_show_what_it_dropped(tmp_path):
    done = program(
        tmp_path, "for _ in range(200): worker(); hoptrace.flush()", HOPTRACE_SPOOL_MB=0.02
    )
    assert len(done.stderr.splitlines()) == 1
    assert sum(f.stat().st_size for f in (tmp_path / ".hoptrace/spool").iterdir()) < 0.021 * 2**20
    db = stored(tmp_path)
    dropped = db.sql("select spans from losses").item()
    assert dropped + 2 * db.runs().height >= 400 > dropped > 0
    assert f"{dropped} spans were dropped" in hoptrace("agents", cwd=tmp_path).stderr


def test_a_collector_that_never_answers_loses_nothing(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        program(
            tmp_path,
            "worker(); time.sleep(0.3); worker()",
            HOPTRACE_ENDPOINT=f"http://127.0.0.1:{port}",
        )
    with collector(tmp_path / ".hoptrace"):
        assert stored(tmp_path).runs().height == 2


def test_it_joins_the_applications_provider(tmp_path):
    body = """
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        provider, theirs = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(theirs))
        trace.set_tracer_provider(provider)
        with provider.get_tracer("app").start_as_current_span("GET /brief"):
            worker()
        print(len(theirs.get_finished_spans()))
    """
    done = program(tmp_path, body)
    assert (done.stdout, done.stderr) == ("3\n", "")
    assert stored(tmp_path).runs().select("name", "spans").rows() == [("GET /brief", 3)]


@pytest.mark.parametrize(
    "setting", [{"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_SAMPLER": "always_off"}]
)
def test_it_can_be_turned_off(tmp_path, setting):
    body = """
        import queue
        tasks, board = hoptrace.Queue(queue.Queue()), hoptrace.State()
        with hoptrace.run():
            worker(lambda: tasks.put("job"))
            worker(lambda: board.set_if_unchanged("key", tasks.get()))
        print(board["key"])
    """
    done = program(tmp_path, body, **setting)
    assert (done.stdout, done.stderr, (tmp_path / ".hoptrace").exists()) == ("job\n", "", False)


def test_a_sampled_run_is_whole(tmp_path):
    body = """
        import queue
        tasks = hoptrace.Queue(queue.Queue())
        for _ in range(60):
            worker(lambda: tasks.put("job"))
            hoptrace.agent("taker")(lambda: tasks.get() and worker())()
    """
    program(
        tmp_path, body, OTEL_TRACES_SAMPLER="parentbased_traceidratio", OTEL_TRACES_SAMPLER_ARG=0.5
    )
    runs = stored(tmp_path).runs()
    assert 0 < runs.height < 60
    assert set(runs.select("status", "model_calls").rows()) == {("ok", 2)}
