"""The `demo` command."""

import os
import shlex
import time

from hoptrace_cli.commands import investigate, reports, ui
from hoptrace_cli.commands.options import NoUi, Store

_APART = ".hoptrace-demo"
_RUNS_SHOWN = 5
_REAL_RUNS = "select 1 from runs where (tags ->> 'simulated') is distinct from 'true' limit 1"


def demo(no_ui: NoUi = False, store: Store = None) -> None:
    """Trace a simulated team of five agents, and show the reports.

    It needs no key and no network. Example: hoptrace demo
    """
    import hoptrace
    from hoptrace_cli.demo import brief, history, newsroom
    from hoptrace_cli.render.tables import heading, say
    from hoptrace_collector.client.api import connect
    from hoptrace_collector.client.query import locate
    from hoptrace_collector.client.sessions import session

    # Made-up costs stay out of real ones, unless the user has chosen the store.
    if not store and not os.environ.get("HOPTRACE_STORE") and connect().sql(_REAL_RUNS).height:
        store = _APART
    os.environ.pop("HOPTRACE_ENDPOINT", None)
    target = locate(store)
    hoptrace.init(service="newsroom", store=target)

    with session(target, create=True) as opened:
        opened.add(history.spans(time.time_ns()))
    say("A newsroom of five agents writes three briefs. Its model is simulated: no key, no bill.")
    say(f"Before them come {history.WEEKS} simulated weeks of its runs, in two versions.")
    say(
        "Token counts are made up and priced at the real rates. The tracing and the store are real."
    )
    failed = newsroom.main()
    hoptrace.flush()

    flag = f" --store {shlex.quote(store)}" if store else ""
    heading(f"$ hoptrace runs --limit {_RUNS_SHOWN}{flag}")
    reports.runs(limit=_RUNS_SHOWN, store=store)
    for report in (reports.agents, reports.handoffs):
        heading(f"$ hoptrace {report.__name__}{flag}")
        report(store=store)
    for run_id in failed:
        heading(f"$ hoptrace postmortem {run_id[:8]}{flag}")
        investigate.postmortem(run_id, store=store)
    heading(f"From version {brief.EARLIER} to {brief.LATER}")
    say(connect(store).compare(brief.EARLIER, brief.LATER).summary)
    say(f"`hoptrace compare{flag}` has the figures.", "dim")
    say(f"\nThe simulated runs are in {target}, and the team's code in {newsroom.__file__}", "dim")
    if not no_ui:
        ui.serve_pages(store)
