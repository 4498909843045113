"""Tracing shared state: `State`, `Blackboard` and `Memory`.

A read records which writes it saw, and a write records which version it was based on. Both rely on
the stamp that is stored beside each value (see `hoptrace._protocol.stamps`).
"""
