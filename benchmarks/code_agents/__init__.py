"""Labelled scripts that are played through smolagents, and the post-mortem's score on them."""
