"""The shim never harms the traced program, and loses no spans however the program ends."""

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

pytestmark = pytest.mark.slow

PRELUDE = """
import os, signal, sys, time
import hoptrace

@hoptrace.agent
def worker(then=None):
    with hoptrace.llm("gpt-4.1") as call:
        call.usage(input_tokens=1000, output_tokens=0)
    return then and then()

"""


def run_program(tmp_path, body, **options):
    return script(tmp_path, PRELUDE + textwrap.dedent(body), **options)


def open_store(tmp_path):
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
def test_no_span_is_lost_at_exit(tmp_path, body, status, calls):
    result = run_program(tmp_path, body, check=False)
    assert (result.returncode, "hoptrace:" in result.stderr) == (status, False)
    row = agents(open_store(tmp_path))["worker"]
    assert (row["turns"], row["model_calls"]) == (calls, calls)


def test_a_burst_of_a_hundred_thousand_spans_is_saved(tmp_path):
    run_program(tmp_path, "for _ in range(50_000): worker()")
    bodies = (
        body for file in (tmp_path / ".hoptrace/spool").iterdir() for body in spool.read(file)
    )
    assert len({s.span_id for body in bodies for s in decode(body).spans if s.end_ns}) == 100_000


def test_a_killed_run_is_incomplete_and_names_the_running_agents(tmp_path):
    hang = "hoptrace.agent('boss')(worker)(lambda: print(flush=True) or time.sleep(60))"
    (tmp_path / "app.py").write_text(PRELUDE + hang)
    with subprocess.Popen(
        [sys.executable, "app.py"], cwd=tmp_path, stdout=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline()
            while open_store(tmp_path).sql("from spans").height < 3:
                time.sleep(0.05)
        finally:
            process.kill()
    report = open_store(tmp_path).postmortem()
    assert (report.status, report.cost_usd) == ("incomplete", 0.002)
    assert report.findings["summary"].item().endswith("boss, worker")


def test_an_unwritable_store_logs_one_warning(tmp_path):
    (tmp_path / "file").touch()
    body = "for _ in range(3): worker(); print(hoptrace.flush())"
    result = run_program(tmp_path, body, HOPTRACE_STORE=tmp_path / "file" / "store")
    assert (result.stdout.split(), len(result.stderr.splitlines())) == (["False"] * 3, 1)


def test_a_full_disk_logs_one_warning_and_dropped_spans_are_counted(tmp_path):
    body = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        for _ in range(3):
            worker(); hoptrace.flush()
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        worker()
    """
    assert len(run_program(tmp_path, body).stderr.splitlines()) == 1
    assert open_store(tmp_path).runs().height == 1
    assert open_store(tmp_path).sql("select spans from losses").item() >= 6


def test_the_spool_has_a_limit_and_reports_show_what_it_dropped(tmp_path):
    result = run_program(
        tmp_path, "for _ in range(200): worker(); hoptrace.flush()", HOPTRACE_SPOOL_MB=0.02
    )
    assert len(result.stderr.splitlines()) == 1
    assert sum(f.stat().st_size for f in (tmp_path / ".hoptrace/spool").iterdir()) < 0.021 * 2**20
    db = open_store(tmp_path)
    dropped = db.sql("select spans from losses").item()
    assert dropped + 2 * db.runs().height >= 400 > dropped > 0
    assert f"{dropped} spans were dropped" in hoptrace("agents", cwd=tmp_path).stderr


def test_no_span_is_lost_if_the_collector_never_answers(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        run_program(
            tmp_path,
            "worker(); time.sleep(0.3); worker()",
            HOPTRACE_ENDPOINT=f"http://127.0.0.1:{port}",
        )
    with collector(tmp_path / ".hoptrace"):
        assert open_store(tmp_path).runs().height == 2


def test_the_shim_uses_the_applications_tracer_provider(tmp_path):
    body = """
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        provider, exporter = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
        with provider.get_tracer("app").start_as_current_span("GET /brief"):
            worker()
        print(len(exporter.get_finished_spans()))
    """
    result = run_program(tmp_path, body)
    assert (result.stdout, result.stderr) == ("3\n", "")
    assert open_store(tmp_path).runs().select("name", "spans").rows() == [("GET /brief", 3)]


@pytest.mark.parametrize(
    "setting", [{"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_SAMPLER": "always_off"}]
)
def test_tracing_can_be_turned_off(tmp_path, setting):
    body = """
        import queue
        tasks, board = hoptrace.Queue(queue.Queue()), hoptrace.State()
        with hoptrace.run():
            worker(lambda: tasks.put("job"))
            worker(lambda: board.set_if_unchanged("key", tasks.get()))
        print(board["key"])
    """
    result = run_program(tmp_path, body, **setting)
    assert (result.stdout, result.stderr, (tmp_path / ".hoptrace").exists()) == ("job\n", "", False)


def test_a_sampled_run_is_complete(tmp_path):
    body = """
        import queue
        tasks = hoptrace.Queue(queue.Queue())
        for _ in range(60):
            worker(lambda: tasks.put("job"))
            hoptrace.agent("taker")(lambda: tasks.get() and worker())()
    """
    run_program(
        tmp_path, body, OTEL_TRACES_SAMPLER="parentbased_traceidratio", OTEL_TRACES_SAMPLER_ARG=0.5
    )
    runs = open_store(tmp_path).runs()
    assert 0 < runs.height < 60
    assert set(runs.select("status", "model_calls").rows()) == {("ok", 2)}
