"""Replaces span files, in an order that is safe to interrupt and to repeat.

1. A job writes the new files in the standby folder.
2. It commits a snapshot that lists them, and says which files they replace.
3. It moves the new files into `spans/`, and only then the old ones out to the standby folder.

So `spans/` always has every span. A reader takes its snapshot's files from either folder, so it
never sees both an old file and its replacement. If a job dies in step 3, the next one finishes it.
"""

import time
from contextlib import suppress

from hoptrace_collector.lake import snapshots, span_files
from hoptrace_collector.lake.snapshots import Snapshot
from hoptrace_collector.lake.span_files import STANDBY_FOLDER, standby_name
from hoptrace_collector.lake.storage import INCOMING_FOLDER, Lake

# An incoming file that is newer than this may belong to an export that is still running.
_ABANDONED_AFTER_S = 60


def finish(lake: Lake) -> None:
    """Carry out whatever is left of the latest snapshot's replacements."""
    snapshot = None
    with suppress(snapshots.DamagedFactsError):
        snapshot = snapshots.read_latest(lake)
    if snapshot is None or not snapshot.replaced:
        return
    if snapshot.is_deletion and not snapshots.list_before(lake, snapshot):
        return  # It is finished, so any old file that is there again has been exported again.
    waiting = lake.files(STANDBY_FOLDER)
    for new in set(snapshot.replaced.values()):
        if new and standby_name(new) in waiting:
            lake.move(standby_name(new), new)
    present = span_files.list_files(lake)
    for old, new in snapshot.replaced.items():
        if old in present and (new is None or new in present):
            lake.move(old, standby_name(old))
    if snapshot.is_deletion:
        _erase_history(lake, snapshot)


def _erase_history(lake: Lake, snapshot: Snapshot) -> None:
    """Delete every file that the snapshot does not use, since it may hold the deleted data."""
    unused = lake.files(snapshots.FACTS_FOLDER).keys() - snapshot.fact_files()
    jobs = {"/".join(name.split("/")[:2]) for name in unused} - unused
    unused |= lake.files(STANDBY_FOLDER).keys()
    cutoff_s = time.time() - _ABANDONED_AFTER_S
    unused |= {name for name, f in lake.files(INCOMING_FOLDER).items() if f.written_s < cutoff_s}
    # The older snapshots go last, as they show that this work is unfinished. While they exist no
    # new job has started, so none of the files above is a new job's.
    if older := snapshots.list_before(lake, snapshot):
        lake.delete(unused)
        for folder in jobs - {part.folder for part in snapshot.parts}:
            lake.delete_folder(folder)
        lake.delete(older)
