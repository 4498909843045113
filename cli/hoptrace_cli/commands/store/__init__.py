"""The commands that add data to a store or a lake, or remove it."""
