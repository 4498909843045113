"""Brings the facts up to date with the spans, a pass at a time.

A pass first attributes the traces that seem to be runs by themselves, on every core. Those that
have to do with others are then attributed here, with their whole neighbourhood. While the facts of
one pass are stored, the workers begin on the new traces of the next.
"""

from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from hoptrace_analysis import facts, gc_pause
from hoptrace_analysis.facts import batch
from hoptrace_analysis.pricing.custom_prices import CustomPrices
from hoptrace_collector.store import schema
from hoptrace_collector.store.derive import single_trace
from hoptrace_collector.store.derive.related_traces import RelatedTraces
from hoptrace_collector.store.derive.single_trace import Attributed
from hoptrace_collector.store.derive.trace_index import Keys, Seen, select_records
from hoptrace_collector.store.derive.workers import Workers
from hoptrace_collector.store.file import File
from hoptrace_collector.store.rows import id_table, registered

_PASS_SPANS = 12_288
_PASS_BYTES = 24 * 2**20
_WORTH_AN_EARLY_START = 6144
_WORTH_STARTING = 20_000
_PASS_END = f"""
select coalesce(max(seq) filter (so_far <= {_PASS_BYTES}), min(seq)), max(so_far) > {_PASS_BYTES}
from (
    select seq, sum(bytes) over (order by seq) as so_far
    from internal.spans where seq > $after and seq <= $most
)
"""


@dataclass(frozen=True, slots=True)
class _Pass:
    after: int
    through: int
    prices: CustomPrices
    fresh: pa.Table
    trace_ids: set[str]
    # The traces that were begun early, since nothing stored could have a part of them.
    begun: set[str] = field(default_factory=set)
    shares: list[Future[Attributed]] = field(default_factory=list)


class Deriver:
    """For one thread at a time."""

    def __init__(self, file: File) -> None:
        self._file = file
        self.workers = Workers()
        self._seen: dict[str, Seen] = {}
        self._passes = 0
        self._next: _Pass | None = None

    def advance(self, last_seq: Callable[[], int], prices: CustomPrices) -> int:
        """One pass towards the last span. Returns how far the facts then reach."""
        this, self._next = self._next, None
        with gc_pause.gc_paused(), self._file.cursor() as db:
            # Read anew each time, since a commit can be durable and yet fail.
            after, target = schema.derived_seq(db), last_seq()
            if after >= target:
                return after
            self._passes += 1
            if self._passes == 2:  # A command that opens the store for one pass would not gain.
                columns = {"traces": "trace_id", "links": "linked_id"}
                self._seen = {name: Seen(db, name, column) for name, column in columns.items()}
            if target - after >= _WORTH_STARTING:
                self.workers.start()
            if this is None or this.after != after or this.prices is not prices:
                this = _plan(db, after, target, prices)
            self._carry_out(this, self.keys(db, after), last_seq)
            return this.through

    def redo(self, around: RelatedTraces, db: DuckDBPyConnection, prices: CustomPrices) -> None:
        """Replace the facts of a neighbourhood, within the caller's transaction."""
        tables = batch.compute_facts(
            list(around.traces.values()), around.only_for_reference, prices
        )
        done = Attributed(
            around.records.placed(tables), around.records.superseded(around.traces), []
        )
        self._store(db, around.stale_runs, done)

    def keys(self, db: DuckDBPyConnection, through_seq: int) -> Keys:
        return Keys(db, self._seen, through_seq)

    def _carry_out(self, this: _Pass, keys: Keys, last_seq: Callable[[], int]) -> None:
        stored = keys.runs_of(this.trace_ids)
        sizes = Counter(trace.run_id for trace in stored)
        linked = {linked_id for _, linked_id, _ in keys.links_to(this.trace_ids)}
        shared = {trace.trace_id for trace in stored if sizes[trace.run_id] > 1}
        tangled = ((linked | shared) & this.trace_ids) - this.begun
        earlier = [t for t in stored if sizes[t.run_id] == 1 and t.trace_id not in tangled]
        rows = [*keys.records(earlier), _of(this.fresh, this.trace_ids - tangled - this.begun)]
        shares = this.shares + self.workers.begin(pa.concat_tables(rows), this.prices)
        self._look_ahead(this, keys, last_seq())
        done = single_trace.joined([share.result() for share in shares])
        self._look_ahead(this, keys, last_seq())

        tangled.update(done.others)
        # These were attributed alone, and turn out to have company.
        linked.update(new for _, new in keys.same_calls(done.facts["call_keys"]))
        stale = {t.run_id: t.run_start_ns for t in earlier if t.trace_id not in tangled}
        keys.db.begin()  # The facts, and the mark of how far they reach, change together.
        self._store(keys.db, stale, done)
        if tangled or linked:
            around = RelatedTraces(keys, tangled | linked, _of(this.fresh, tangled))
            self.redo(around, keys.db, this.prices)
        schema.mark_derived(keys.db, this.through)
        keys.db.commit()

    def _look_ahead(self, this: _Pass, keys: Keys, target: int) -> None:
        if (
            self._next
            or not self.workers.are_started
            or target - this.through < _WORTH_AN_EARLY_START
        ):
            return
        ahead = self._next = _plan(keys.db, this.through, target, this.prices)
        ahead.begun.update(ahead.trace_ids - this.trace_ids)
        ahead.begun.difference_update(trace.trace_id for trace in keys.runs_of(ahead.begun))
        ahead.shares.extend(self.workers.begin(_of(ahead.fresh, ahead.begun), this.prices))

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
                db.from_arrow(table).insert_into(f"internal.{name}")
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


def _plan(db: DuckDBPyConnection, after: int, target: int, prices: CustomPrices) -> _Pass:
    most = min(after + _PASS_SPANS, target)
    if most + _PASS_SPANS // 2 > target:  # A run may be attributed again in each pass.
        most = target
    [(fitting, is_too_much)] = db.execute(_PASS_END, {"after": after, "most": most}).fetchall()
    through = int(fitting) if is_too_much else most
    if fitting is None:  # Retention leaves stretches with no spans.
        following = "select min(seq) - 1 from internal.spans where seq > ? and seq <= ?"
        through = db.execute(following, [after, target]).fetchall()[0][0] or target
    fresh = select_records(db, f"seq > {after} and seq <= {through}")
    return _Pass(after, through, prices, fresh, set(pc.unique(fresh["trace_id"]).to_pylist()))


def _of(rows: pa.Table, trace_ids: Collection[str]) -> pa.Table:
    is_among = pc.is_in(rows["trace_id"], id_table(trace_ids)["id"])
    return rows if pc.all(is_among).as_py() else rows.filter(is_among)
