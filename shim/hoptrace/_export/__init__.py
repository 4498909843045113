"""Exporting ended spans: the span processor, OTLP encoding, delivery and the exit hooks."""
