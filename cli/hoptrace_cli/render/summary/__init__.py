"""Prints the tables that aggregate many runs."""
