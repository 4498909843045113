"""The `demo` command."""

import os
import shlex

from hoptrace_cli.commands import investigate, reports
from hoptrace_cli.commands.options import NoUi, Store

_APART = ".hoptrace-demo"
_REAL_RUNS = "select 1 from runs where (tags ->> 'simulated') is distinct from 'true' limit 1"


def demo(no_ui: NoUi = False, store: Store = None) -> None:
    """Trace a simulated team of five agents, and show the reports.

    It needs no key and no network. Example: hoptrace demo
    """
    import hoptrace
    from hoptrace_cli.demo import newsroom
    from hoptrace_cli.show.tables import heading, say
    from hoptrace_collector.client import connect
    from hoptrace_collector.reading import locate

    # Made-up costs stay out of real ones, unless the user has chosen the store.
    if not store and not os.environ.get("HOPTRACE_STORE") and connect().sql(_REAL_RUNS).height:
        store = _APART
    os.environ.pop("HOPTRACE_ENDPOINT", None)
    target = locate(store)
    hoptrace.init(service="newsroom", store=target)

    say("A newsroom of five agents writes three briefs. Its model is simulated: no key, no bill.")
    say(
        "Token counts are made up and priced at the real rates. The tracing and the store are real."
    )
    failed = newsroom.main()
    hoptrace.flush()

    flag = f" --store {shlex.quote(store)}" if store else ""
    for report in (reports.runs, reports.agents, reports.handoffs):
        heading(f"$ hoptrace {report.__name__}{flag}")
        report(store=store)
    for run_id in failed:
        heading(f"$ hoptrace postmortem {run_id[:8]}{flag}")
        investigate.postmortem(run_id, store=store)
    say(f"\nThe simulated runs are in {target}, and the team's code in {newsroom.__file__}", "dim")
