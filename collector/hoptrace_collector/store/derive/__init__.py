"""Derives facts from stored spans, incrementally.

`scheduler` decides what to do next, and `deriver` runs the `passes`. `single_trace` attributes
standalone traces, in `workers` if there are many. `related_traces` loads traces that must be
attributed together, which it finds through `trace_index`. `records` deduplicates the stored rows.
`increments` extends a long trace from the `context` of its new spans, `repricing` applies new
prices, and `outdated` marks and picks the runs that must be attributed again.
"""
