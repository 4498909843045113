"""Copies spans and settings between a store and a lake: `export` one way, `restore` the other."""
