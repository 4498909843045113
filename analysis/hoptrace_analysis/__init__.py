"""The analysis: turns spans into facts, and facts into reports.

This package is internal. Programs use `hoptrace_collector.connect`.
"""
