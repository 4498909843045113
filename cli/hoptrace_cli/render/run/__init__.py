"""Prints the reports on a single run, for the terminal or as Markdown."""
