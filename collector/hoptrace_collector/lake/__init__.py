"""A lake: many stores' spans as Parquet, in a folder or on S3, and the facts derived from them.

`storage` reads and writes its files. `span_files`, `fact_files` and `snapshots` define its formats,
`session` queries it, `job` attributes its spans, and `deletion` removes runs. `replacement` swaps
span files safely for both of those.
"""
