"""The `demo` command."""

import os
import shlex
import time

from hoptrace_cli.commands.options import NoUi, Store
from hoptrace_cli.commands.run.postmortem import postmortem
from hoptrace_cli.commands.summary.agents import agents
from hoptrace_cli.commands.summary.handoffs import handoffs
from hoptrace_cli.commands.summary.runs import runs
from hoptrace_cli.commands.ui import serve_dashboards

_DEMO_STORE = ".hoptrace-demo"
_CACHE_MISS = """
select run_id, summary from findings join runs using (run_id)
where kind = 'cache_miss' and status = 'ok' and (tags ->> 'simulated') = 'true'
order by started_at desc limit 1
"""
_RUNS_SHOWN = 5
_REAL_RUNS = "select 1 from runs where (tags ->> 'simulated') is distinct from 'true' limit 1"


def demo(no_ui: NoUi = False, store: Store = None) -> None:
    """Trace a simulated team of five agents, and show the reports.

    It needs no API key and no network.

    Example: hoptrace demo
    """
    import hoptrace
    from hoptrace_cli.demo import history, newsroom, simulated_run
    from hoptrace_cli.render.output.terminal import heading, print_text
    from hoptrace_collector.client.api import connect
    from hoptrace_collector.client.query import resolve_target
    from hoptrace_collector.client.sessions import open_session

    # Keep simulated costs out of a store with real runs, unless the user chose that store.
    if not store and not os.environ.get("HOPTRACE_STORE") and connect().sql(_REAL_RUNS).height:
        store = _DEMO_STORE
    os.environ.pop("HOPTRACE_ENDPOINT", None)
    target = resolve_target(store)
    hoptrace.init(service="newsroom", store=target)

    with open_session(target, create=True) as session:
        session.add(history.generate_spans(time.time_ns()))
    print_text(
        "A newsroom of five agents writes three briefs, with a simulated model: no key, no cost."
    )
    print_text(
        f"The store also has {history.WEEKS} simulated weeks of earlier runs, in two versions."
    )
    print_text(
        "Token counts are simulated and priced at real rates. The tracing and the store are real."
    )
    failed_run_ids = newsroom.main()
    hoptrace.flush()

    flag = f" --store {shlex.quote(store)}" if store else ""
    heading(f"$ hoptrace runs --limit {_RUNS_SHOWN}{flag}")
    runs(limit=_RUNS_SHOWN, store=store)
    for command in (agents, handoffs):
        heading(f"$ hoptrace {command.__name__}{flag}")
        command(store=store)
    for run_id in failed_run_ids:
        heading(f"$ hoptrace postmortem {run_id[:8]}{flag}")
        postmortem(run_id, store=store)
    heading(f"From version {simulated_run.OLD_VERSION} to {simulated_run.NEW_VERSION}")
    print_text(connect(store).compare(simulated_run.OLD_VERSION, simulated_run.NEW_VERSION).summary)
    print_text(f"Run `hoptrace compare{flag}` for the figures.", "dim")
    for run_id, summary in connect(store).sql(_CACHE_MISS).iter_rows():
        print_text(f"\nIn one recent run, {summary}. See `hoptrace postmortem {run_id[:8]}{flag}`.")
    print_text(
        "\nA few earlier runs gave a wrong answer and raised nothing. To trace one, run "
        f'`hoptrace why "{simulated_run.SWAPPED_GROWTH}"{flag}`.'
    )
    print_text(
        f"\nThe simulated runs are in {target}, and the team's code in {newsroom.__file__}", "dim"
    )
    if not no_ui:
        serve_dashboards(store)
