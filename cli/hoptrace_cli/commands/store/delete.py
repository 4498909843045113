"""The `delete` command."""

from typing import Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands.options import DryRun, Store
from hoptrace_cli.commands.store.common import remove_and_report


def delete(
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="Delete this run (its id, or a unique prefix).")
    ] = None,
    user: Annotated[
        str | None, typer.Option(metavar="ID", help="Delete all of this user's runs.")
    ] = None,
    dry_run: DryRun = False,
    store: Store = None,
) -> None:
    """Delete one run's or one user's data from a store, or from a lake that --store names.

    Example: hoptrace delete --user u1
    """
    from hoptrace_collector.store.retention.removal import RemovalRequest

    if bool(run) == bool(user):
        raise HoptraceError("give exactly one of --run and --user, to say what to delete")
    remove_and_report(store, RemovalRequest(run=run, user=user, is_dry_run=dry_run))
