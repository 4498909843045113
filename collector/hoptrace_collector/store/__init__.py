"""The DuckDB store: spans as received, and the facts derived from them."""
