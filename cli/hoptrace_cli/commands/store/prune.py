"""The `prune` command."""

from typing import Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands.options import DryRun, Store
from hoptrace_cli.commands.store.common import remove_and_report


def prune(
    older_than: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN", help="Delete runs that ended before this time: an age (30d) or a date."
        ),
    ] = None,
    content_older_than: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN",
            help="Remove the content of runs older than this, keeping their figures.",
        ),
    ] = None,
    dry_run: DryRun = False,
    store: Store = None,
) -> None:
    """Delete old runs, or only their content, to free disk space.

    Example: hoptrace prune --older-than 30d --content-older-than 7d
    """
    from hoptrace_collector.store.retention.removal import RemovalRequest

    if older_than is None and content_older_than is None:
        raise HoptraceError("no age given; set --older-than or --content-older-than, such as 30d")
    remove_and_report(store, RemovalRequest(older_than, content_older_than, is_dry_run=dry_run))
