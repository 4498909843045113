"""The `export` command."""

from typing import Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.escape import printable
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_cli.commands.options import LakeAddress
from hoptrace_cli.render.output.stderr import note


def export(
    lake: LakeAddress,
    forget: Annotated[
        bool,
        typer.Option("--forget", help="Stop retaining spans for this lake, and export nothing."),
    ] = False,
    store: Annotated[
        str | None,
        typer.Option(
            metavar="DIR", help="Store folder to export. Default: HOPTRACE_STORE, or ./.hoptrace."
        ),
    ] = None,
) -> None:
    """Copy the store's new spans to a lake of Parquet files.

    It is safe to interrupt an export, and to repeat it.

    Example: hoptrace export s3://traces/lake
    """
    from hoptrace_collector.client.query import resolve_target
    from hoptrace_collector.lake.address import canonical_address, is_lake
    from hoptrace_collector.store import watermarks
    from hoptrace_collector.sync.export import export_store

    folder, address = resolve_target(store), canonical_address(lake)
    if isinstance(folder, str) or is_lake(folder):
        raise HoptraceError(f"{folder} is not a store folder; set --store to the folder to export")
    if forget:
        watermarks.forget(folder, address)
        print(printable(f"{folder} no longer keeps spans for {address}"))
        return
    result = export_store(folder, address)
    summary = f"exported {plural(result.spans, 'span')} in {plural(result.files, 'file')}"
    print(printable(f"{address}: {summary if result.spans else 'no new spans to export'}"))
    if result.caveat:
        note(result.caveat)
