"""Prints reports: tables and documents for people, JSON and CSV for programs.

Each module is named after the command whose output it prints. `run/` and `summary/` match the
folders in `commands/`, and `output/` has the formats and helpers that they all use.
"""
