"""The DuckDB store: spans as they were received, and the facts derived from them.

`database.Store` is the entry point. It uses `retention` to remove data and `derive` to compute
facts. The other modules handle the file, its schema, writes and queries.
"""
