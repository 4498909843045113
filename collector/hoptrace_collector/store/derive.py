"""Brings the facts up to date with the spans, a pass at a time.

A pass first attributes the traces that seem to be runs by themselves, on every core. Those that
have to do with others are then attributed here, with their whole neighbourhood.
"""

from collections import Counter
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from hoptrace_analysis import batch, facts, garbage
from hoptrace_analysis.price_book import PriceBook
from hoptrace_collector.store import schema, solitary
from hoptrace_collector.store.file import File
from hoptrace_collector.store.keys import Keys, Seen, select_records
from hoptrace_collector.store.neighbourhood import Neighbourhood
from hoptrace_collector.store.rows import id_table, registered
from hoptrace_collector.store.solitary import Attributed
from hoptrace_collector.store.workers import Workers

_PASS_SPANS = 24_576
_PASS_BYTES = 32 * 2**20
_WORTH_SHARING = 256
_WORTH_STARTING = 20_000
_PASS_END = f"""
select coalesce(max(seq) filter (so_far <= {_PASS_BYTES}), min(seq)), max(so_far) > {_PASS_BYTES}
from (
    select seq, sum(bytes) over (order by seq) as so_far
    from internal.spans where seq > $after and seq <= $most
)
"""


class Deriver:
    """For one thread at a time."""

    def __init__(self, file: File) -> None:
        self._file = file
        self.workers = Workers()
        self._seen: dict[str, Seen] = {}
        self._passes = 0

    def advance(self, target_seq: int, prices: PriceBook) -> int:
        """One pass towards `target_seq`. Returns how far the facts then reach."""
        with garbage.left_alone(), self._file.cursor() as db:
            # Read anew each time, since a commit can be durable and yet fail.
            after = schema.derived_seq(db)
            if after >= target_seq:
                return after
            self._passes += 1
            if self._passes == 2:  # A command that opens the store for one pass would not gain.
                columns = {"traces": "trace_id", "links": "linked_id"}
                self._seen = {name: Seen(db, name, column) for name, column in columns.items()}
            if target_seq - after >= _WORTH_STARTING:
                self.workers.start()
            through = _pass_end(db, after, target_seq)
            self._pass(db, after, through, prices)
            return through

    def redo(self, around: Neighbourhood, db: DuckDBPyConnection, prices: PriceBook) -> None:
        """Replace the facts of a neighbourhood, within the caller's transaction."""
        tables = batch.facts_of(list(around.traces.values()), around.only_for_reference, prices)
        superseded = around.records.superseded(around.traces)
        self._store(
            db, around.stale_runs, Attributed(around.records.placed(tables), superseded, [])
        )

    def keys(self, db: DuckDBPyConnection, through_seq: int) -> Keys:
        return Keys(db, self._seen, through_seq)

    def _pass(self, db: DuckDBPyConnection, after: int, through: int, prices: PriceBook) -> None:
        keys = self.keys(db, after)
        fresh = select_records(db, f"seq > {after} and seq <= {through}")
        trace_ids = set(pc.unique(fresh["trace_id"]).to_pylist())
        stored = keys.runs_of(trace_ids)
        sizes = Counter(trace.run_id for trace in stored)
        tangled = {trace.trace_id for trace in stored if sizes[trace.run_id] > 1} & trace_ids
        tangled.update(linked for _, linked, _ in keys.links_to(trace_ids))
        earlier = [t for t in stored if sizes[t.run_id] == 1 and t.trace_id not in tangled]
        rows = pa.concat_tables([*keys.records(earlier), _of(fresh, tangled, invert=True)])
        done = self._attribute(rows, prices)
        tangled.update(done.others)
        has_copy = {new for _, new in keys.same_calls(done.facts["call_keys"])}

        db.begin()  # The facts, and the mark of how far they reach, change together.
        stale = {t.run_id: t.run_start_ns for t in earlier if t.trace_id not in tangled}
        self._store(db, stale, done)
        if tangled or has_copy:
            self.redo(Neighbourhood(keys, tangled | has_copy, _of(fresh, tangled)), db, prices)
        db.execute(
            "update internal.progress "
            "set derived_seq = $1, highest_seq = greatest(highest_seq, $1)",
            [through],
        )
        db.commit()

    def _attribute(self, rows: pa.Table, prices: PriceBook) -> Attributed:
        if not self.workers.are_started or rows.num_rows < _WORTH_SHARING:
            return solitary.attribute(rows, prices)
        shares = solitary.split(rows, self.workers.count)
        return solitary.joined(self.workers.attribute(shares, prices))

    def _store(self, db: DuckDBPyConnection, stale: dict[str, int], done: Attributed) -> None:
        drop_facts(db, stale)
        if seqs := done.superseded_seqs:
            with registered(db, "superseded", pa.table({"seq": seqs})):
                db.execute(
                    f"delete from internal.spans where seq between {min(seqs)} and {max(seqs)} "
                    "and seq in (from superseded)"
                )
        for name, table in done.facts.items():
            if table.num_rows:
                with registered(db, "fresh", table):
                    db.execute(f"insert into internal.{name} from fresh")
        for name, seen in self._seen.items():
            seen.add(db, done.facts[name])


def drop_facts(db: DuckDBPyConnection, runs: dict[str, int]) -> None:
    """`runs` has each run's start, by which few row groups need to be read."""
    if not runs:
        return
    where = f"run_start_ns between {min(runs.values())} and {max(runs.values())}"
    with registered(db, "stale", id_table(runs)):
        for table in facts.TABLES:
            db.execute(
                f"delete from internal.{table.name} where {where} and run_id in (from stale)"
            )


def _pass_end(db: DuckDBPyConnection, after: int, target: int) -> int:
    # Retention leaves stretches with no spans.
    following = f"select min(seq) from internal.spans where seq > {after} and seq <= {target}"
    [(first,)] = db.sql(following).fetchall()
    most = min((first or target) + _PASS_SPANS, target)
    if most + _PASS_SPANS // 2 > target:  # A run may be attributed again in each pass.
        most = target
    [(fitting, is_too_much)] = db.execute(_PASS_END, {"after": after, "most": most}).fetchall()
    return int(fitting if is_too_much else most)


def _of(rows: pa.Table, trace_ids: Collection[str], invert: bool = False) -> pa.Table:
    if not trace_ids:
        return rows if invert else rows.slice(0, 0)
    is_among = pc.is_in(rows["trace_id"], id_table(trace_ids)["id"])
    return rows.filter(pc.invert(is_among) if invert else is_among)
