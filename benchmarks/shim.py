"""Measures the shim's overhead, compared with the plain OpenTelemetry SDK.

For the cost of a call, both record the same input and output, and post OTLP to a sink in
another process. The time is this process's CPU time over all threads, including the flush, so the
cost of exporting counts in full.
"""

import functools
import itertools
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import hoptrace

CALLS, ROUNDS, LOOP_STEPS = 2000, 21, 100
TEXT = ("In June, heat-pump sales rose 11% (see Q2_report): a key result. " * 20)[:1000]
SDK = "import opentelemetry.sdk.trace, opentelemetry.exporter.otlp.proto.http.trace_exporter"


class Sink(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


def microseconds_per_call(function, flush, text, calls):
    started = time.process_time()
    for _ in range(calls):
        function(text)
    flush()
    return (time.process_time() - started) / calls * 1e6


def compare(sdk_function, sdk_flush, function, text, calls):
    rounds = [
        (
            microseconds_per_call(sdk_function, sdk_flush, text, calls),
            microseconds_per_call(function, hoptrace.flush, text, calls),
        )
        for _ in range(ROUNDS)
    ]
    return [statistics.median(timings) for timings in zip(*rounds, strict=True)]


def bare_tracer(url):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url), max_queue_size=CALLS))
    return provider.get_tracer("bare"), provider.force_flush


def measure_calls(url, text, calls):
    tracer, flush = bare_tracer(url)

    def sdk_writer(text):
        with tracer.start_as_current_span("writer", attributes={"input": text}) as span:
            result = text[::-1]
            span.set_attribute("output", result)
            return result

    @hoptrace.agent
    def writer(text):
        return text[::-1]

    return compare(sdk_writer, flush, writer, text, calls)


def sdk_chat(tracer, messages):
    tracer.start_span("chat", attributes={"input": json.dumps(messages)}).end()


def chat(messages):
    with hoptrace.llm("gpt-4.1", prompt=messages):
        pass


def measure_chats(url):
    """A model call whose prompt is 200 messages of 1 kB, which both sides record as JSON."""
    tracer, flush = bare_tracer(url)
    messages = [{"role": "user", "content": f"{number}. {TEXT}"} for number in range(200)]
    return compare(functools.partial(sdk_chat, tracer), flush, chat, messages, CALLS // 20)


def measure_loops(url):
    """A step of an agent's loop, whose history grows by 3 kB. No loop repeats another's text."""
    tracer, flush = bare_tracer(url)
    numbers = itertools.count()

    def loop(chat):
        messages = [{"role": "system", "content": TEXT}]
        for number in itertools.islice(numbers, LOOP_STEPS):
            messages.append({"role": "user", "content": f"{number}. {TEXT * 2}"})
            chat(messages)
            messages.append({"role": "assistant", "content": f"{number}. {TEXT}"})

    def sdk_loop(_):
        loop(functools.partial(sdk_chat, tracer))

    timings = compare(sdk_loop, flush, loop, chat, calls=1)
    return [each / LOOP_STEPS for each in timings]


def import_ms(statement):
    program = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", program])) * 1000


def measure_imports(statement):
    rounds = [(import_ms(SDK), import_ms(statement)) for _ in range(ROUNDS)]
    return [statistics.median(timings) for timings in zip(*rounds, strict=True)]


def main():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Sink)
    sink = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
    sink.start()
    with tempfile.TemporaryDirectory() as store:
        os.environ["HOPTRACE_STORE"] = store
        url = f"http://127.0.0.1:{server.server_port}/v1/traces"
        hoptrace.init(endpoint=url)
        rows = {
            "a 1 kB call, µs": measure_calls(url, TEXT, CALLS),
            "a 200 kB call, µs": measure_calls(url, TEXT * 200, CALLS // 20),
            "a 200 kB chat, µs": measure_chats(url),
            "a loop's step, µs": measure_loops(url),
            "import, ms": measure_imports("import hoptrace"),
            "import and init, ms": measure_imports("import hoptrace; hoptrace.init()"),
        }
    print(f"{f'median of {ROUNDS}':22}{'bare SDK':>10}{'hoptrace':>10}{'ratio':>8}")
    for name, (sdk_time, hoptrace_time) in rows.items():
        print(f"{name:22}{sdk_time:10.0f}{hoptrace_time:10.0f}{hoptrace_time / sdk_time:8.2f}")


if __name__ == "__main__":
    main()
