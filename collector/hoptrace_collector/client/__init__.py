"""`connect()` and `Client`, and the sessions that reach a store's file, a collector or a lake."""

from hoptrace_collector.client.api import Client, connect

__all__ = ["Client", "connect"]
