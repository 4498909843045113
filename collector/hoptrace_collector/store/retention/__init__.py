"""Removes data from a store: old runs, old content, or the data of one run or user.

`removal` defines the request and its result, and `remover` carries it out. `selection` finds and
deletes runs, `expiry` strips their content, and `compaction` rewrites the file.
"""
