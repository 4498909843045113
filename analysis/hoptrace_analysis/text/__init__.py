"""Reads what a text says: its words, figures, dates and ids, and whether it reports a failure.

Nothing here knows about spans. The libraries for locales and units load on first use.
"""
