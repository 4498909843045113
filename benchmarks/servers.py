"""Starts the servers that the benchmarks measure, on loopback, and sends them requests."""

import http.client
import os
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

HOPTRACE = [sys.executable, "-m", "hoptrace_cli"]
MLFLOW = "mlflow==3.18.*"


@contextmanager
def collector(store, *arguments):
    """Yield the process, with its `url`, its `grpc` address and its start-up time `ready_s`."""
    ports = ["--port", "0", "--grpc-port", "0", "--ui-port", "0"]
    started = time.perf_counter()
    command = [*HOPTRACE, "serve", "--store", str(store), *ports, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            banner = ""
            while "Ctrl-C" not in banner:
                banner += process.stdout.readline() or sys.exit("the collector did not start")
            process.url = re.search(r"(http://\S+)/v1/traces", banner)[1]
            process.grpc = re.search(r"gRPC +(\S+)", banner)[1]
            urllib.request.urlopen(f"{process.url}/healthz").close()
            process.ready_s = time.perf_counter() - started
            yield process
        finally:
            process.terminate()


@contextmanager
def mlflow(environment, folder):
    """Yield the process, with its `url`. It has one worker, SQLite, and no jobs or telemetry."""
    program = environment / "bin" / "mlflow"
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin" / "pip", "install", "--quiet", MLFLOW], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    offline_settings = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_MODEL_CATALOG_URI": "",
    }
    no_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | offline_settings, **no_output
    ) as process:
        try:
            for _ in range(600):
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.2)
            process.url = f"http://127.0.0.1:{port}"
            yield process
        finally:
            for member in (*psutil.Process(process.pid).children(recursive=True), process):
                member.terminate()


def send(url, bodies, senders=1, headers=None):
    """Post the bodies and return the longest wait. Each sender has one request in flight."""
    headers = {"Content-Type": "application/x-protobuf"} | (headers or {})

    def send_share(share):
        connection, longest = http.client.HTTPConnection(urlsplit(url).netloc), 0
        for body in share:
            started = time.perf_counter()
            for _ in range(60):
                connection.request("POST", "/v1/traces", body, headers)
                response = connection.getresponse()
                response_body = response.read()
                if response.status != 503:
                    break
                time.sleep(float(response.headers["Retry-After"]))
            assert response.status == 200, response_body
            longest = max(longest, time.perf_counter() - started)
        return longest

    with ThreadPoolExecutor(senders) as pool:
        return max(
            pool.map(
                send_share,
                [bodies[n::senders] for n in range(senders)] if senders > 1 else [bodies],
            )
        )


@contextmanager
def peak_memory(process):
    """Yield a one-item list with the peak resident bytes of the process and its children."""
    peak, stopping = [0], threading.Event()
    parent = psutil.Process(process.pid)

    def watch():
        while not stopping.wait(0.05):
            with suppress(psutil.Error):
                processes = [parent, *parent.children(recursive=True)]
                peak[0] = max(peak[0], sum(member.memory_info().rss for member in processes))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        stopping.set()
        watcher.join()


def cpu_seconds(process):
    parent = psutil.Process(process.pid)
    return sum(sum(each.cpu_times()[:4]) for each in (parent, *parent.children(recursive=True)))


def folder_bytes(folder):
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
