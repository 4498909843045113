"""Brings the facts up to date with a stretch of new spans."""

import pyarrow as pa
from duckdb import DuckDBPyConnection

from hoptrace_analysis import facts, garbage
from hoptrace_analysis.attribution import keep_books
from hoptrace_analysis.price_book import PriceBook
from hoptrace_collector.store.neighbourhood import Neighbourhood
from hoptrace_collector.store.rows import registered


@garbage.left_alone()
def derive(db: DuckDBPyConnection, after_seq: int, through_seq: int, prices: PriceBook) -> None:
    """Call it in a transaction: the facts and the mark of how far they reach change together."""
    around = Neighbourhood(db, after_seq, through_seq)
    runs = keep_books(list(around.traces.values()), around.only_for_reference, prices)
    tables = facts.tabulate(runs)
    ranges = [around.seq_ranges[trace_id] for trace_id in tables["traces"]["trace_id"].to_pylist()]
    for index, name in enumerate(("first_seq", "last_seq")):
        column = pa.array([each[index] for each in ranges], pa.int64())
        tables["traces"] = tables["traces"].append_column(name, column)

    if stale := around.stale_runs:
        with registered(db, "stale", pa.table({"run_id": list(stale)})):
            for name in tables:
                db.execute(
                    f"delete from internal.{name} "
                    "where run_start_ns between ? and ? and run_id in (from stale)",
                    [min(stale.values()), max(stale.values())],
                )
    if seqs := around.superseded_seqs:
        with registered(db, "superseded", pa.table({"seq": seqs})):
            db.execute(
                "delete from internal.spans where seq between ? and ? and seq in (from superseded)",
                [min(seqs), max(seqs)],
            )
    for name, table in tables.items():
        if table.num_rows:
            with registered(db, "fresh", table):
                db.execute(f"insert into internal.{name} from fresh")
    db.execute("update internal.progress set derived_seq = ?", [through_seq])
