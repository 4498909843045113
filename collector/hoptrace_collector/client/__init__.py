"""`connect()`, and the ways to reach a store: its file, its collector or a lake."""

from hoptrace_collector.client.api import Client, connect

__all__ = ["Client", "connect"]
