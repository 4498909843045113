"""`hoptrace mcp`: the library's reports as read-only tools for a coding assistant.

`server` speaks the protocol, `calls` runs one call against the store, and `tools/` has a module for
each tool. A tool returns an `Answer`, which `answer` bounds and `marking` marks as data.
"""
