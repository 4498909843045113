"""The `attribute` command."""

from typing import Annotated

import typer

from hoptrace_analysis.formatting.escape import printable
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_cli.commands.options import LakeAddress


def attribute(
    lake: LakeAddress,
    spark: Annotated[
        str | None,
        typer.Option(
            metavar="MASTER",
            help="Spark master, such as spark://HOST:7077 or local[8]. "
            "Default: spark-submit's master, or a single process without Spark.",
        ),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN",
            help="Recompute runs since this time (12h, 7d or a UTC date), even if unchanged. "
            "New spans are always processed, whatever their date.",
        ),
    ] = None,
    batch_mb: Annotated[
        float,
        typer.Option(min=0.001, max=1024, help="Megabytes of spans that a task holds at once."),
    ] = 32,
) -> None:
    """Compute cost and latency figures for a lake's new spans.

    Example: hoptrace attribute s3://traces/lake --spark spark://master:7077
    """
    from functools import partial

    from hoptrace_analysis.reports.scope import parse_time_ns
    from hoptrace_collector.lake.job import driver
    from hoptrace_collector.lake.job.engine import in_process_engine
    from hoptrace_collector.lake.job.spark import is_submitted, spark_engine
    from hoptrace_collector.lake.storage import Lake

    engine = (
        partial(spark_engine, spark) if spark is not None or is_submitted() else in_process_engine
    )
    storage = Lake(lake)
    since_ns = None if since is None else parse_time_ns(since)
    result = driver.attribute_lake(storage, engine, int(batch_mb * 2**20), since_ns)
    summary = f"attributed {result.attributed:,} of {plural(result.total, 'file')} of spans"
    if result.deleted:
        summary += f", and dropped the figures of {plural(result.deleted, 'deleted file')}"
    if result.replaced:
        summary += f"; merged {plural(result.replaced, 'small file')}"
    print(
        printable(
            f"{storage.address}: {summary if result.attributed or result.deleted else 'up to date'}"
        )
    )
