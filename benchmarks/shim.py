"""Measures the shim's overhead, compared with the plain OpenTelemetry SDK.

For the cost of a call, both record the same 1 kB input and output, and post OTLP to a sink in
another process. The time is this process's CPU time over all threads, including the flush, so the
cost of exporting counts in full.
"""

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

CALLS, ROUNDS = 2000, 21
TEXT = ("In June, heat-pump sales rose 11% (see Q2_report): a key result. " * 20)[:1000]
SDK = "import opentelemetry.sdk.trace, opentelemetry.exporter.otlp.proto.http.trace_exporter"


class Sink(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


def microseconds_per_call(function, flush):
    started = time.process_time()
    for _ in range(CALLS):
        function(TEXT)
    flush()
    return (time.process_time() - started) / CALLS * 1e6


def measure_calls(url):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url), max_queue_size=CALLS))
    tracer = provider.get_tracer("bare")

    def sdk_writer(text):
        with tracer.start_as_current_span("writer", attributes={"input": text}) as span:
            result = text[::-1]
            span.set_attribute("output", result)
            return result

    @hoptrace.agent
    def writer(text):
        return text[::-1]

    hoptrace.init(endpoint=url)
    rounds = [
        (
            microseconds_per_call(sdk_writer, provider.force_flush),
            microseconds_per_call(writer, hoptrace.flush),
        )
        for _ in range(ROUNDS)
    ]
    return [statistics.median(timings) for timings in zip(*rounds, strict=True)]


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
        rows = {
            "a call, µs": measure_calls(f"http://127.0.0.1:{server.server_port}/v1/traces"),
            "import, ms": measure_imports("import hoptrace"),
            "import and init, ms": measure_imports("import hoptrace; hoptrace.init()"),
        }
    print(f"{f'median of {ROUNDS}':22}{'bare SDK':>10}{'hoptrace':>10}{'ratio':>8}")
    for name, (sdk_time, hoptrace_time) in rows.items():
        print(f"{name:22}{sdk_time:10.0f}{hoptrace_time:10.0f}{hoptrace_time / sdk_time:8.2f}")


if __name__ == "__main__":
    main()
