"""The formats that other packages and other releases read, which must stay compatible.

They are the attribute names, message headers, handoff links, queue envelope, state stamps and spool
files. Nothing here imports the rest of the shim.
"""
