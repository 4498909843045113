"""Builds a store of millions of spans in minutes.

A sample of the reference workload is ingested and attributed as usual. Its rows are then repeated
in SQL, with new ids and later times.
"""

import argparse
import hashlib
import shutil
from contextlib import closing
from pathlib import Path

from hoptrace._pricing import calculator
from hoptrace_analysis import facts
from hoptrace_analysis.attribution import pipeline
from hoptrace_collector.otlp import protobuf
from hoptrace_collector.store.database import DATABASE_FILE, Store
from hoptrace_collector.store.file import DatabaseFile
from workload import MS, SPANS_PER_RUN, Workload

SAMPLE_RUNS = 3125
SAMPLE_SPANS = SAMPLE_RUNS * SPANS_PER_RUN
GAP_MS = 2000
MACROS = """
create temp macro span(id, copy) as
    if(id is null, null, lpad(lower(hex(hash(id, copy))), 16, '0'));
create temp macro trace(id, copy) as span(id, copy) || span(id, -copy);
create temp macro relinked(links, copy) as to_json([
    {'trace_id': trace(link.trace_id, copy), 'span_id': span(link.span_id, copy),
     'attributes': link.attributes}
    for link in from_json(links, '[{"trace_id": "text", "span_id": "text", "attributes": "json"}]')
])
"""


def column_expression(column, copy):
    """Return the SQL for a column's value in this copy of the sample."""
    if column in ("run_id", "trace_id", "linked_id"):
        return f"trace({column}, {copy})"
    if column.endswith(("span_id", "turn_id", "step_id", "response_id")):
        return f"span({column}, {copy})"
    if column.endswith(("start_ns", "end_ns", "sent_ns", "scored_ns")):
        return f"{column} + {copy * SAMPLE_RUNS * GAP_MS * MS}"
    if column.endswith("seq"):
        return f"{column} + {copy * SAMPLE_SPANS}"
    return f"relinked(links, {copy})" if column == "links" else f'"{column}"'


def facts_fingerprint():
    """Return a hash that changes whenever a cached store would have to rebuild its facts."""
    tables = [
        pipeline.VERSION,
        calculator.version(),
        *(str(table.schema) for table in facts.TABLES),
    ]
    return hashlib.sha256(str(tables).encode()).hexdigest()[:8]


def build(folder, spans, content=True):
    folder.mkdir(parents=True)
    with closing(Store(folder)) as store:
        for request in Workload(1000, content, GAP_MS).requests(SAMPLE_RUNS):
            store.add(protobuf.decode(request.SerializeToString()).spans)
        store.catch_up()
    copies = max(spans // SAMPLE_SPANS, 1)
    with closing(DatabaseFile(folder / DATABASE_FILE)) as file, file.cursor() as db:
        db.execute(MACROS)
        for name in ("spans", *(table.name for table in facts.TABLES)):
            db.execute(f"create or replace temp table sample as from internal.{name}")
            sample = db.table("sample")
            columns, has_rows = sample.columns, sample.shape[0]
            for copy in range(1, copies if has_rows else 0):
                selected = ", ".join(column_expression(column, copy) for column in columns)
                db.execute(f"insert into internal.{name} select {selected} from sample")
        last = copies * SAMPLE_SPANS
        db.execute(f"update internal.progress set derived_seq = {last}, highest_seq = {last}")


def cached(cache, millions):
    """Return a store of so many million spans, which is built only once."""
    base = cache / f"store-{millions}m-{facts_fingerprint()}"
    if not base.exists():
        shutil.rmtree(draft := base.with_suffix(".draft"), ignore_errors=True)
        build(draft, millions * 10**6)
        draft.rename(base)
    return base


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--spans", type=int, default=1_000_000)
    parser.add_argument("--no-content", action="store_true", help="leave out prompts and answers")
    options = parser.parse_args()
    build(options.store, options.spans, not options.no_content)
