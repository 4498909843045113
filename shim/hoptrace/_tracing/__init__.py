"""Tracing agents, tools, model calls and runs, and tracking which turn the running code is in."""
