"""Finds a phrase in what runs said, and quotes it in context."""
