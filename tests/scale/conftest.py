"""A real S3 server and a real Spark cluster, both on loopback."""

import json
import os
import subprocess
import time

import pytest
from pyarrow import fs

from spark_cluster import cluster, free_ports
from support.processes import needed

_SERVICES = ("master", "volume", "filer", "s3")


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The URL of an empty bucket. Its endpoint and keys are set in the environment."""
    needed("weed")
    folder = tmp_path_factory.mktemp("s3")
    keys = {"accessKey": "hoptrace", "secretKey": "not-a-secret"}
    identity = {"name": "tests", "credentials": [keys], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = iter(free_ports(2 * len(_SERVICES)))
    flags = {f"{name}.{kind}": next(ports) for name in _SERVICES for kind in ("port", "port.grpc")}
    flags |= {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false"}
    flags |= {"s3": "true", "s3.config": "s3.json", "s3.port.iceberg": 0, "dir": "."}
    flags |= {"filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock"}
    flags |= {"master.volumeSizeLimitMB": 64, "volume.max": 32}
    command = ["weed", "server", *(f"-{name}={value}" for name, value in flags.items())]
    endpoint = f"http://127.0.0.1:{flags['s3.port']}"
    with (
        pytest.MonkeyPatch.context() as patch,
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        patch.setenv("AWS_REGION", "us-east-1")
        patch.setenv("AWS_ACCESS_KEY_ID", keys["accessKey"])
        patch.setenv("AWS_SECRET_ACCESS_KEY", keys["secretKey"])
        try:
            _make_bucket("traces", endpoint, keys, folder / "log")
            yield "s3://traces"
        finally:
            server.kill()


def _make_bucket(name, endpoint, keys, log):
    client = fs.S3FileSystem(
        access_key=keys["accessKey"],
        secret_key=keys["secretKey"],
        region="us-east-1",
        endpoint_override=endpoint,
        allow_bucket_creation=True,
    )
    deadline = time.monotonic() + 120
    while True:
        try:
            client.create_dir(name)
            with client.open_output_stream(f"{name}/ready") as file:
                file.write(b"ready")
            return
        except OSError:
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)


@pytest.fixture(scope="session")
def java():
    needed("java")
    if not os.environ.get("CI"):
        pytest.importorskip("pyspark")


@pytest.fixture(scope="session")
def spark(tmp_path_factory, java):
    folder = tmp_path_factory.mktemp("spark")
    # Otherwise a task would wait 15 s for each fetch from a dead worker.
    with cluster(folder, settings="spark.shuffle.io.maxRetries 0\n") as running:
        yield running
