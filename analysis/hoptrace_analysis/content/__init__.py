"""Prompts, answers and payloads in one form, whichever emitter recorded them."""
