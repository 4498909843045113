"""Tracing messages between agents: `send`, `receive`, `Queue`, `Bus` and `transfer`."""
