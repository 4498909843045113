"""Apache Spark as the engine.

Spark schedules, joins and shuffles. Its Python workers read and write the lake themselves, so S3
needs none of Hadoop's connectors.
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
from hoptrace_collector.lake.job.engine import Engine, Frame, Task, stretches

T = TypeVar("T")
_Batches = Iterator[pa.RecordBatch]

_log = logging.getLogger("hoptrace")
# Defaults, which spark-submit's --conf and spark-defaults.conf go before.
_SETTINGS = {
    "spark.sql.execution.arrow.maxBytesPerBatch": str(16 * 2**20),
    # Spark cannot tell how many rows a Python task gives, and must not try them on the driver.
    "spark.sql.autoBroadcastJoinThreshold": "-1",
}
_ON_THIS_MACHINE = r"local\b.*|spark://(127\.0\.0\.1|localhost):\d+"
_ITEMS_PER_TASK = 64
_PATIENCE_S = 30
_TELLER = "hoptrace says: "


def is_submitted() -> bool:
    """Whether spark-submit started this program."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


@contextmanager
def spark_engine(master: str | None, shares: int) -> Iterator[Engine]:
    """With no master, it is the one that spark-submit was given. SQL is divided `shares` ways."""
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
            with _session(master, shares) as session:
                yield _Spark(session)
    except (Py4JError, PySparkException) as error:
        raise HoptraceError(_cause(str(error))) from None


def _session(master: str | None, shares: int) -> Any:
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.appName("hoptrace attribute")
    if master is not None:
        builder = builder.master(master)
    if not is_submitted():
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        builder = builder.config("spark.ui.enabled", "false").config("spark.log.level", "OFF")
        builder = builder.config("spark.ui.showConsoleProgress", sys.stderr.isatty())
        if re.fullmatch(_ON_THIS_MACHINE, master or ""):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    session = builder.getOrCreate()
    given = session.sparkContext.getConf()
    for name, value in (_SETTINGS | {"spark.sql.shuffle.partitions": str(shares)}).items():
        if not given.contains(name):
            session.conf.set(name, value)
    reminder = threading.Timer(_PATIENCE_S, _log.warning, ["waiting for a free Spark worker"])
    reminder.daemon = True
    reminder.start()
    try:
        session.range(1).count()
    finally:
        reminder.cancel()
    return session


def _cause(trace: str) -> str:
    if told := re.search(f"{_TELLER}(.*)", trace):
        return told[1]
    if "No module named 'hoptrace" in trace:
        return (
            "Spark's workers lack hoptrace; install it there, and name its Python in PYSPARK_PYTHON"
        )
    if "JAVA_GATEWAY_EXITED" in trace:
        return (
            "Spark did not start, and says why above; check --spark, and that Java is 17 or later"
        )
    causes = re.findall(r"^\W*(?:Caused by: )?[\w.]*(?:Exception|Error): (.+)", trace, re.MULTILINE)
    cause = causes[-1] if causes else trace.strip().partition("\n")[0]
    return (
        f"Spark failed ({cause[:300]}); the lake is as it was, so check the cluster and try again"
    )


class _Spark:
    def __init__(self, session: Any) -> None:
        self._session = session
        self._names = (f"frame_{n}" for n in itertools.count())
        self._shares = int(session.conf.get("spark.sql.shuffle.partitions"))

    def spread(
        self, items: Sequence[T], task: Callable[[T], Iterable[pa.Table]], schema: pa.Schema
    ) -> Frame:
        def each(batches: _Batches) -> Iterator[pa.Table]:
            for batch in batches:
                for index in batch["id"].to_pylist():
                    yield from task(items[index])

        width = max(min(len(items), self._shares), len(items) // _ITEMS_PER_TASK, 1)
        indices = self._session.range(0, len(items), 1, width)
        rows = _mapped(indices, each, schema)
        if not items:
            return self._named(rows.where("false"))  # Spark then drops all that depends on it.
        rows.persist().count()
        return self._named(rows)

    def sql(self, select: str) -> Frame:
        return self._named(self._session.sql(select))

    def apply(self, frame: Frame, task: Task, schema: pa.Schema) -> Frame:
        rows = self._session.table(frame)
        return self._named(_mapped(rows, lambda batches: task(map(pa.table, batches)), schema))

    def gather(self, frame: Frame, key: str, task: Task, schema: pa.Schema, width: int) -> Frame:
        def each(batches: _Batches) -> Iterator[pa.Table]:
            cut = ((value, rows[at]) for rows in batches for value, at in stretches(rows, key))
            for _, group in itertools.groupby(cut, key=lambda stretch: stretch[0]):
                yield from task(pa.table(rows) for _, rows in group)

        ordered = self._session.table(frame).repartition(width, key).sortWithinPartitions(key)
        return self._named(_mapped(ordered, each, schema))

    def collect(self, frame: Frame) -> list[dict[str, Any]]:
        return [row.asDict() for row in self._session.table(frame).collect()]

    def _named(self, rows: Any) -> Frame:
        name = next(self._names)
        rows.createTempView(name)
        return name


def _mapped(rows: Any, task: Callable[[_Batches], Iterable[pa.Table]], schema: pa.Schema) -> Any:
    from pyspark.sql.pandas.types import from_arrow_schema

    def run(batches: _Batches) -> _Batches:
        try:
            for table in task(batches):
                yield from table.cast(schema).to_batches()
        except HoptraceError as error:
            # Only the text of an error comes back from a worker.
            raise RuntimeError(_TELLER + str(error)) from None

    return rows.mapInArrow(run, from_arrow_schema(schema))
