"""Derives facts from stored spans, incrementally.

`deriver` runs the passes. `single_trace` attributes standalone traces, in `workers` if there are
many. `related_traces` loads traces that must be attributed together, which it finds through
`trace_index`. `records` deduplicates the stored rows.
"""
