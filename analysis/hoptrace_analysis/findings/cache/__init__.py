"""Detects `cache_miss`: input that was paid for again, and that a cache could have held."""

from hoptrace_analysis.findings.cache.detector import CACHE_MISS, detect_misses_between_runs
from hoptrace_analysis.findings.cache.rules import SMALLEST_MINIMUM
from hoptrace_analysis.findings.cache.wording import show_change

__all__ = ["CACHE_MISS", "SMALLEST_MINIMUM", "detect_misses_between_runs", "show_change"]
