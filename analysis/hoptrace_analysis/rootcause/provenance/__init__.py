"""Traces words from an answer back to the step at which they entered the run."""
