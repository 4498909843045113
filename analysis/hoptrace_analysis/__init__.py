"""Spans in, facts out, and the reports over those facts.

This package is internal. Programs use `hoptrace_collector.connect`.
"""
