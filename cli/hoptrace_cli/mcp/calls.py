"""Runs one call of a tool. The store is open only while it runs."""

import logging
from pathlib import Path
from typing import Any

from hoptrace_analysis.errors import HoptraceError, did_you_mean
from hoptrace_analysis.reports import Query, totals
from hoptrace_cli.mcp.answer import Answer, render, render_error
from hoptrace_cli.mcp.tools import TOOLS
from hoptrace_collector.client.query import lake_caveats, open_query, store_caveats

_EMPTY = (
    "There are no traces yet. Run a traced script, `hoptrace import FILE` or `hoptrace demo`. If "
    "the traces are in another store, start this server with `hoptrace mcp --store DIR`."
)


def call_tool(target: str | Path, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
    """Return the text of the answer, and whether it is an error."""
    try:
        return _answer(target, name, arguments), False
    except HoptraceError as error:
        return render_error(str(error)), True
    except Exception as error:
        # The SDK would send the exception's text unmarked, and at any length.
        logging.getLogger("hoptrace").exception("the tool %s failed", name)
        return render_error(f"a fault in hoptrace: {type(error).__name__}: {error}"), True


def _answer(target: str | Path, name: str, arguments: dict[str, Any]) -> str:
    if (tool := TOOLS.get(name)) is None:
        fix = did_you_mean(name, list(TOOLS)) or f"the tools are {', '.join(TOOLS)}"
        raise HoptraceError(f"there is no tool named {name!r}; {fix}")
    arguments = tool.checked(arguments)
    with open_query(target) as query:
        caveats = [*store_caveats(query), *lake_caveats(target), *_losses(query)]
        if query("select 1 from internal.spans limit 1", {}).is_empty():
            caveats.append(f"the store {target} is empty or does not exist")
            if tool.needs_traces:
                return render(Answer(notes=[_EMPTY]), caveats)
        answer = tool.function(query, **arguments)
    return render(answer, caveats)


def _losses(query: Query) -> list[str]:
    return [
        f"{spans:,} spans are missing from the totals since {first:%Y-%m-%d} ({cause})"
        for spans, cause, first in totals.losses(query).iter_rows()
    ]
