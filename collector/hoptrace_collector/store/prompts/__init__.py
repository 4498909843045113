"""Stores the prompts of a trace's model calls, with each piece of text once."""
