"""Copies spans and prices between a store and a lake: `export` one way, `restore` the other."""
