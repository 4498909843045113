"""Shared state: which write each read saw, and which version each write was based on."""
