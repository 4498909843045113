"""The tools, each in a module of its own name. `tool` and `rows` are shared helpers."""

from hoptrace_cli.mcp.tools import cost, find_runs, postmortem, sql, step, why

TOOLS = {each.TOOL.name: each.TOOL for each in (find_runs, postmortem, why, step, cost, sql)}
