"""The code that `prune` and `delete` share: it removes data, and prints what was removed."""

from pathlib import Path
from typing import TYPE_CHECKING

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.render.output.stderr import note

if TYPE_CHECKING:
    from hoptrace_collector.store.retention.removal import RemovalRequest, RemovalResult


def remove_and_report(store: str | None, removal: "RemovalRequest") -> None:
    from hoptrace_collector.client.query import resolve_target
    from hoptrace_collector.store import watermarks

    target = resolve_target(store)
    removed = _remove(target, removal, is_named=bool(store))
    if removal.user and not removed.spans:
        raise HoptraceError(f"no run has the user {removal.user!r}; see `hoptrace cost --by user`")
    if removal.run and not removed.spans:
        raise HoptraceError(f"no run's id starts with {removal.run!r}; see `hoptrace runs`")
    summary = removed.summary(removal.is_dry_run) or "nothing is that old"
    if removed.bytes_after < removed.bytes_before:
        before, after = (size / 1e6 for size in (removed.bytes_before, removed.bytes_after))
        summary += f"; the store went from {before:,.1f} MB to {after:,.1f} MB"
    print(summary)
    if (removal.run or removal.user) and not isinstance(target, str):
        for lake in watermarks.read(target):
            note(f"data exported to {lake} is still there; delete it with --store {lake}")


def _remove(target: str | Path, removal: "RemovalRequest", is_named: bool) -> "RemovalResult":
    from hoptrace_collector.client.remote import RemoteSession
    from hoptrace_collector.client.sessions import open_session
    from hoptrace_collector.lake.address import is_lake
    from hoptrace_collector.store.database import Store as OpenStore

    if not is_lake(target):
        with open_session(target) as session:
            assert isinstance(session, RemoteSession | OpenStore)
            return session.remove(removal)
    if not (removal.run or removal.user):
        raise HoptraceError(f"{target} is a lake, which cannot be pruned; set --store to a store")
    if not is_named:  # A lake is shared, and may be the only backup.
        raise HoptraceError(f"{target} is a lake; to delete from it, name it with --store")
    from hoptrace_collector.lake.deletion import delete_runs
    from hoptrace_collector.lake.storage import Lake

    return delete_runs(Lake(target), removal)
