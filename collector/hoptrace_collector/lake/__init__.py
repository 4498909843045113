"""A lake: many stores' spans as Parquet, in a folder or on S3, and the facts derived from them."""
