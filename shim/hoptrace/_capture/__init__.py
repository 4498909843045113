"""Capturing content: serialising and redacting values, checking contracts, reading responses."""
