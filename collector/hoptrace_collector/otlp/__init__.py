"""OTLP's two encodings, to and from spans."""
