"""Converts between OTLP export requests and spans.

- `requests` decompresses and decodes a request from the network, and enforces the limits.
- `protobuf` and `json` decode traces in OTLP's two encodings, and `logs` decodes GenAI log events.
- `decoded` defines their result and their errors.
- `wire` has helpers for protobuf's wire format.
- `encode` turns spans back into OTLP JSON.
"""
