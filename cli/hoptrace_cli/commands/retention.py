"""The commands that remove data from a store."""

from typing import TYPE_CHECKING, Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands.options import Store
from hoptrace_cli.render.text import note

if TYPE_CHECKING:
    from hoptrace_collector.store.retention.removal import Removal

app = typer.Typer()
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would go, and remove nothing.")]


@app.command()
def prune(
    older_than: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Delete the runs that ended before: 30d, or a date."),
    ] = None,
    content_older_than: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Of these runs, keep the figures but not the content."),
    ] = None,
    dry_run: DryRun = False,
    store: Store = None,
) -> None:
    """Delete old runs, or only their content, and free the space.

    Example: hoptrace prune --older-than 30d --content-older-than 7d
    """
    from hoptrace_collector.store.retention.removal import Removal

    if older_than is None and content_older_than is None:
        raise HoptraceError("say what is old; give --older-than or --content-older-than, as 30d")
    _remove(store, Removal(older_than, content_older_than, is_dry_run=dry_run))


@app.command()
def delete(
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="This run; any unique prefix will do.")
    ] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Every run of this user.")] = None,
    dry_run: DryRun = False,
    store: Store = None,
) -> None:
    """Delete one run's or one user's data from the disk.

    Example: hoptrace delete --user u1
    """
    from hoptrace_collector.store.retention.removal import Removal

    if bool(run) == bool(user):
        raise HoptraceError("say whose data is to go; give either --run or --user")
    _remove(store, Removal(run=run, user=user, is_dry_run=dry_run))


def _remove(store: str | None, removal: "Removal") -> None:
    from hoptrace_collector.client.query import locate
    from hoptrace_collector.client.remote import Remote
    from hoptrace_collector.client.sessions import session
    from hoptrace_collector.store import watermarks
    from hoptrace_collector.store.database import Store as OpenStore

    with session(target := locate(store)) as opened:
        if not isinstance(opened, Remote | OpenStore):
            raise HoptraceError(f"{target} is a lake, which is read-only; give --store a store")
        removed = opened.remove(removal)
    if removal.user and not removed.spans:
        raise HoptraceError(f"no run has the user {removal.user!r}; see `hoptrace cost --by user`")
    if removal.run and not removed.spans:
        raise HoptraceError(f"no run's id starts with {removal.run!r}; `hoptrace runs` lists them")
    summary = removed.summary(removal.is_dry_run) or "nothing is that old"
    if removed.bytes_after < removed.bytes_before:
        before, after = (size / 1e6 for size in (removed.bytes_before, removed.bytes_after))
        summary += f"; the store went from {before:,.1f} MB to {after:,.1f} MB"
    print(summary)
    if (removal.run or removal.user) and not isinstance(target, str):
        for lake in watermarks.read(target):
            note(
                f"what was exported to {lake} is still there; docs/scaling.md says how to delete it"
            )
