"""Formatting for output: `humanize` formats numbers, and `escape` makes traced text safe."""
