"""The commands that write and attribute a lake."""

from typing import Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_cli.render.text import note, printable

app = typer.Typer()

_Lake = Annotated[str, typer.Argument(metavar="LAKE", help="A folder, or s3://BUCKET/PREFIX.")]


@app.command()
def export(
    lake: _Lake,
    forget: Annotated[
        bool,
        typer.Option("--forget", help="Export nothing, and stop keeping spans for this lake."),
    ] = False,
    store: Annotated[
        str | None,
        typer.Option(
            metavar="DIR", help="The store's folder. Default: HOPTRACE_STORE, else ./.hoptrace."
        ),
    ] = None,
) -> None:
    """Copy the store's new spans to a lake of Parquet files.

    It is safe to repeat and to interrupt. Example: hoptrace export s3://traces/lake
    """
    from hoptrace_collector.client.query import locate
    from hoptrace_collector.lake.address import address_of, is_lake
    from hoptrace_collector.store import watermarks
    from hoptrace_collector.sync.export import export_store

    folder, address = locate(store), address_of(lake)
    if isinstance(folder, str) or is_lake(folder):
        raise HoptraceError(f"{folder} is not a store's folder; give --store the folder to export")
    if forget:
        watermarks.forget(folder, address)
        print(printable(f"{folder} no longer keeps spans for {address}"))
        return
    done = export_store(folder, address)
    sent = f"exported {plural(done.spans, 'span')} in {plural(done.files, 'file')}"
    print(printable(f"{address}: {sent if done.spans else 'no new spans to export'}"))
    if done.caveat:
        note(done.caveat)


@app.command()
def attribute(
    lake: _Lake,
    spark: Annotated[
        str | None,
        typer.Option(
            metavar="MASTER",
            help="Spark's master, such as spark://HOST:7077 or local[8]. "
            "Default: that of spark-submit, else no Spark and one process.",
        ),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN",
            help="Redo the runs since then (12h, 7d, a date in UTC), even if they are unchanged. "
            "New spans are always taken, whatever their date.",
        ),
    ] = None,
    batch_mb: Annotated[
        float,
        typer.Option(min=0.001, max=1024, help="The size of the spans that a task holds at once."),
    ] = 32,
) -> None:
    """Bring a lake's figures up to date with its spans.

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
    place = Lake(lake)
    since_ns = None if since is None else parse_time_ns(since)
    done = driver.attribute(place, engine, int(batch_mb * 2**20), since_ns)
    said = f"attributed {done.taken:,} of {plural(done.total, 'file')} of spans"
    if done.gone:
        said += f", and dropped the figures of {plural(done.gone, 'deleted file')}"
    print(printable(f"{place.address}: {said if done.taken or done.gone else 'up to date'}"))
