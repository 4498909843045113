"""Two collectors, a lake and a Spark cluster produce the same facts as one store."""

import os
import random
import time
from pathlib import Path

import psutil
import pytest

from hoptrace_collector import connect
from hoptrace_collector.client.remote import RemoteSession
from hoptrace_collector.sync.export import export_store
from spark_cluster import kill
from support import lakes
from support.processes import collector, hoptrace, script
from support.stores import fill

pytestmark = pytest.mark.scale
SPANS = lakes.workload(300) + lakes.recordings() + lakes.related_traces() + lakes.conversations(3)
# Small batches, so that the runs are divided among many tasks.
BATCHES = ("--batch-mb", "0.25")


@pytest.fixture(scope="module")
def reference_store(tmp_path_factory):
    """One store with all the spans, to compare the lakes with."""
    folder = tmp_path_factory.mktemp("whole")
    (folder / "prices.toml").write_text(lakes.PRICES)
    fill(folder, SPANS)
    return folder


def test_two_collectors_and_spark_on_s3(tmp_path, s3, spark, reference_store):
    lake, stores = f"{s3}/two/collectors", [tmp_path / "a", tmp_path / "b"]
    rng = random.Random(1)
    deliveries = [[], []]
    for span in rng.sample(SPANS, len(SPANS)):
        for delivery in rng.sample(deliveries, rng.choice([1, 1, 1, 2])):
            delivery.append(span)
    stores[0].mkdir()
    (stores[0] / "prices.toml").write_text(lakes.PRICES)
    with collector(stores[0], "--export", lake) as a, collector(stores[1], "--export", lake) as b:
        for process, delivery in zip((a, b), deliveries, strict=True):
            for first in range(0, len(delivery), 512):
                RemoteSession(process.url).add(delivery[first : first + 512])
    hoptrace("attribute", lake, "--spark", spark.url, *BATCHES, **spark.environment)
    lakes.assert_same_reports(lake, reference_store)


def test_spark_submit_attributes_late_spans_and_survives_a_killed_worker(
    tmp_path, spark, reference_store
):
    lake = tmp_path / "lake"
    lakes.put_in_pieces(lake, SPANS[::7], 8)
    (lake / "prices.toml").write_text(lakes.PRICES)
    lakes.attribute(lake)
    before = connect(lake).runs()
    export_store(reference_store, str(lake))

    (tmp_path / "job.py").write_text("from hoptrace_cli.main import main\nmain()\n")
    submit = [Path(spark.environment["SPARK_HOME"], "bin", "spark-submit"), "--master", spark.url]
    command = [*submit, tmp_path / "job.py", "attribute", lake, *BATCHES]
    with (
        (tmp_path / "log").open("w") as log,
        psutil.Popen(command, env=os.environ | spark.environment, stderr=log) as job,
    ):
        try:
            while len(list(lake.glob("facts/*/_scratch/traces/*"))) < 4:
                assert job.poll() is None, (tmp_path / "log").read_text()
                time.sleep(0.01)
            kill(spark.workers[0])
            assert connect(lake).runs().equals(before)
            assert job.wait(240) == 0, (tmp_path / "log").read_text()
        finally:
            kill(job)
    assert "Lost executor" in (tmp_path / "log").read_text()
    lakes.assert_same_reports(lake, reference_store)


def test_plain_spark_reads_the_spans(tmp_path, java):
    lakes.put(tmp_path / "lake", lakes.related_traces())
    program = """
        from pyspark.sql import SparkSession

        builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
        spans = builder.getOrCreate().read.parquet("lake/spans")
        print(spans.where("day = '2026-12-04'").first().name)
    """
    assert script(tmp_path, program, SPARK_LOCAL_IP="127.0.0.1").stdout.split() == ["score"]


def test_a_tasks_error_reaches_the_user_in_one_line(tmp_path, java):
    lakes.put(tmp_path, SPANS[:16])
    [file] = tmp_path.glob("spans/*/*")
    file.write_bytes(b"not Parquet")
    result = hoptrace("attribute", tmp_path, "--spark", "local[1]", check=False)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(f"hoptrace: cannot read spans from {file}")
    assert "Traceback" not in result.stderr
