"""A Spark standalone master and its workers, as real processes that listen only on loopback."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import psutil

# On a machine with few cores, the JVMs' compilers and garbage collectors would crowd out the work.
_DEFAULTS = """
spark.master.rest.enabled false
spark.ui.enabled false
spark.driver.bindAddress 127.0.0.1
spark.driver.host 127.0.0.1
spark.executor.memory 1g
spark.sql.codegen.wholeStage false
spark.driver.extraJavaOptions -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
spark.executor.extraJavaOptions -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
"""


@dataclass
class Cluster:
    url: str
    workers: list[psutil.Process]
    # The environment variables that a client of this cluster needs.
    environment: dict[str, str]


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def kill(process: psutil.Process) -> None:
    """Kill the process and all its descendants, as when its machine fails."""
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


@contextmanager
def cluster(folder: Path, workers: int = 2, settings: str = ""):
    """Yield a running cluster whose workers have one core each. The logs are in `folder`."""
    home = Path(find_spec("pyspark").origin).parent
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "spark-defaults.conf").write_text(_DEFAULTS + settings)
    environment = {
        "SPARK_HOME": str(home),
        "SPARK_CONF_DIR": str(folder),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder / "shuffle"),
        "SPARK_DAEMON_MEMORY": "512m",
        "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false -XX:TieredStopAtLevel=1",
        "PYSPARK_PYTHON": sys.executable,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with ExitStack() as stack:

        def start(name: str, role: str, *arguments: object) -> psutil.Process:
            command = [home / "bin" / "spark-class", f"org.apache.spark.deploy.{role}"]
            command += ["--host", "127.0.0.1", "--webui-port", "0", *arguments]
            process = psutil.Popen(
                [str(part) for part in command],
                env=os.environ | environment,
                stdout=stack.enter_context((folder / f"{name}.log").open("w")),
                stderr=subprocess.STDOUT,
            )
            stack.callback(process.wait)
            stack.callback(kill, process)
            return process

        [port] = free_ports(1)
        url = f"spark://127.0.0.1:{port}"
        _wait_for_log_line(
            start("master", "master.Master", "--port", port), folder / "master.log", "ALIVE"
        )
        sizes = ["--cores", 1, "--memory", "2g"]
        started = [
            start(f"worker{n}", "worker.Worker", *sizes, "--work-dir", folder / f"work{n}", url)
            for n in range(workers)
        ]
        for n, worker in enumerate(started):
            _wait_for_log_line(worker, folder / f"worker{n}.log", "Successfully registered")
        yield Cluster(url, started, environment)


def _wait_for_log_line(process: psutil.Popen, log: Path, text: str) -> None:
    deadline = time.monotonic() + 180
    while text not in log.read_text():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"Spark did not start:\n{log.read_text()}")
        time.sleep(0.1)
