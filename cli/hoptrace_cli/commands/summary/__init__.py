"""The commands that list or aggregate many runs."""
