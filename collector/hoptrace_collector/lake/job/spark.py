"""An engine that runs on Apache Spark.

Spark does the scheduling, joins and shuffles. Its Python workers read and write the lake
themselves, so S3 needs none of Hadoop's connectors.
"""

import itertools
import logging
import os
import re
import shutil
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import pyarrow as pa

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector.lake.job.engine import Engine, Frame, Task, key_ranges

T = TypeVar("T")
_Batches = Iterator[pa.RecordBatch]

_log = logging.getLogger("hoptrace")
# These are defaults. spark-submit's --conf and spark-defaults.conf override them.
_DEFAULT_SETTINGS = {
    "spark.sql.execution.arrow.maxBytesPerBatch": str(16 * 2**20),
    # Spark cannot estimate a Python task's output, so it must not broadcast it via the driver.
    "spark.sql.autoBroadcastJoinThreshold": "-1",
}
_LOCAL_MASTER = r"local\b.*|spark://(127\.0\.0\.1|localhost):\d+"
_ITEMS_PER_TASK = 64
_WARN_AFTER_S = 30
# Marks a `HoptraceError`'s message within a worker's traceback.
_ERROR_MARKER = "hoptrace says: "


def is_submitted() -> bool:
    """Return whether spark-submit started this program."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


@contextmanager
def spark_engine(master: str | None, partitions: int) -> Iterator[Engine]:
    """Yield a Spark engine whose SQL shuffles use this many `partitions`.

    With no `master`, it uses the one that spark-submit was given.
    """
    try:
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException
    except ImportError:
        raise HoptraceError(
            "--spark needs pyspark; install hoptrace with its extra: pip install '.[spark]'"
        ) from None
    if not (is_submitted() or os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise HoptraceError("Spark needs Java 17 or later; install it, or leave out --spark")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*support pandas")  # Only Arrow is used.
            with _start_session(master, partitions) as session:
                yield _SparkEngine(session)
    except (Py4JError, PySparkException) as error:
        raise HoptraceError(_describe_failure(str(error))) from None


def _start_session(master: str | None, partitions: int) -> Any:
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.appName("hoptrace attribute")
    if master is not None:
        builder = builder.master(master)
    if not is_submitted():
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        builder = builder.config("spark.ui.enabled", "false").config("spark.log.level", "OFF")
        builder = builder.config("spark.ui.showConsoleProgress", sys.stderr.isatty())
        if re.fullmatch(_LOCAL_MASTER, master or ""):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    session = builder.getOrCreate()
    user_settings = session.sparkContext.getConf()
    defaults = _DEFAULT_SETTINGS | {"spark.sql.shuffle.partitions": str(partitions)}
    for name, value in defaults.items():
        if not user_settings.contains(name):
            session.conf.set(name, value)
    warning_timer = threading.Timer(
        _WARN_AFTER_S, _log.warning, ["waiting for a free Spark worker"]
    )
    warning_timer.daemon = True
    warning_timer.start()
    try:
        session.range(1).count()
    finally:
        warning_timer.cancel()
    return session


def _describe_failure(traceback: str) -> str:
    """Reduce a Spark traceback to one line with the cause and the fix."""
    if marked := re.search(f"{_ERROR_MARKER}(.*)", traceback):
        return marked[1]
    if "No module named 'hoptrace" in traceback:
        return (
            "Spark's workers are missing hoptrace; "
            "install it there, and set PYSPARK_PYTHON to the Python that has it"
        )
    if "JAVA_GATEWAY_EXITED" in traceback:
        return "Spark did not start (see above); check --spark, and that Java is 17 or later"
    causes = re.findall(
        r"^\W*(?:Caused by: )?[\w.]*(?:Exception|Error): (.+)", traceback, re.MULTILINE
    )
    cause = causes[-1] if causes else traceback.strip().partition("\n")[0]
    return (
        f"Spark failed ({cause[:300]}); the lake is unchanged, so check the cluster and try again"
    )


class _SparkEngine:
    def __init__(self, session: Any) -> None:
        self._session = session
        self._names = (f"frame_{n}" for n in itertools.count())
        self._partitions = int(session.conf.get("spark.sql.shuffle.partitions"))

    def flat_map(
        self, items: Sequence[T], task: Callable[[T], Iterable[pa.Table]], schema: pa.Schema
    ) -> Frame:
        def run_partition(batches: _Batches) -> Iterator[pa.Table]:
            for batch in batches:
                for index in batch["id"].to_pylist():
                    yield from task(items[index])

        partitions = max(min(len(items), self._partitions), len(items) // _ITEMS_PER_TASK, 1)
        indices = self._session.range(0, len(items), 1, partitions)
        rows = _map_in_arrow(indices, run_partition, schema)
        if not items:
            return self._register_view(rows.where("false"))  # Spark then skips all dependent work.
        rows.persist().count()
        return self._register_view(rows)

    def sql(self, select: str) -> Frame:
        return self._register_view(self._session.sql(select))

    def map_partitions(self, frame: Frame, task: Task, schema: pa.Schema) -> Frame:
        rows = self._session.table(frame)
        return self._register_view(
            _map_in_arrow(rows, lambda batches: task(map(pa.table, batches)), schema)
        )

    def map_groups(
        self, frame: Frame, key: str, task: Task, schema: pa.Schema, partitions: int
    ) -> Frame:
        def run_partition(batches: _Batches) -> Iterator[pa.Table]:
            chunks = (
                (value, rows[key_range])
                for rows in batches
                for value, key_range in key_ranges(rows, key)
            )
            for _, group in itertools.groupby(chunks, key=lambda chunk: chunk[0]):
                yield from task(pa.table(rows) for _, rows in group)

        ordered = self._session.table(frame).repartition(partitions, key).sortWithinPartitions(key)
        return self._register_view(_map_in_arrow(ordered, run_partition, schema))

    def collect(self, frame: Frame) -> list[dict[str, Any]]:
        return [row.asDict() for row in self._session.table(frame).collect()]

    def _register_view(self, rows: Any) -> Frame:
        name = next(self._names)
        rows.createTempView(name)
        return name


def _map_in_arrow(
    rows: Any, task: Callable[[_Batches], Iterable[pa.Table]], schema: pa.Schema
) -> Any:
    """Run a task on each partition of a Spark DataFrame, as Arrow batches."""
    from pyspark.sql.pandas.types import from_arrow_schema

    def run(batches: _Batches) -> _Batches:
        try:
            for table in task(batches):
                yield from table.cast(schema).to_batches()
        except HoptraceError as error:
            # Only the text of an error comes back from a worker.
            raise RuntimeError(_ERROR_MARKER + str(error)) from None

    return rows.mapInArrow(run, from_arrow_schema(schema))
