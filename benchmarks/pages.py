"""Times the queries behind each dashboard page, with the period set to all time.

Build a store, and then measure it:

    large_store.py STORE --spans 10000000
    pages.py STORE
"""

import argparse
import statistics
import time
from pathlib import Path

from hoptrace_analysis.reports.periods import store_stats
from hoptrace_collector.client.query import open_query
from hoptrace_dashboards.router import Site
from hoptrace_dashboards.state.run_cache import RunCache
from hoptrace_dashboards.state.url import Address, url


class Stopwatch:
    """A query function that times each query."""

    def __init__(self, query):
        self._query = query
        self.times = []

    def __call__(self, sql, parameters):
        started = time.perf_counter()
        try:
            return self._query(sql, parameters)
        finally:
            self.times.append((time.perf_counter() - started, " ".join(sql.split())))

    @property
    def seconds(self):
        return sum(seconds for seconds, _ in self.times)


def page_addresses(query):
    [agent] = query("select agent from turns group by 1 order by sum(cost_usd) desc limit 1", {})
    run = query("select min(run_id) from runs", {}).item()
    first, last = query("select min(started_at), max(started_at) from runs", {}).row(0)
    middle = first + (last - first) / 2
    pages = {
        "overview": ("", {}),
        "cost": ("cost", {}),
        "cost by user": ("cost", {"by": "user", "then": "model"}),
        "cost by day": ("cost", {"by": "day", "then": "agent", "tz": "Europe/Berlin"}),
        "cost by handoff": ("cost", {"by": "handoff"}),
        "agents": ("agents", {}),
        "one agent": ("agents", {"agent": agent[0]}),
        "one agent, by cost": ("agents", {"agent": agent[0], "runs": "cost"}),
        "handoffs": ("handoffs", {}),
        "problems": ("problems", {}),
        "runs": ("runs", {}),
        "runs, last page": ("runs", {"sort": "cost", "page": 10**9}),
        "runs with a text": ("runs", {"text": "timeout"}),
        "post-mortem": ("postmortem", {"run": run}),
        "compare": ("compare", {}),
        "overview, who moved": ("", {"since": middle.isoformat(), "until": last.isoformat()}),
    }
    [[service, tag]] = query(
        "select service, (select key || '=' || (value ->> '$') from json_each(tags) limit 1) "
        "from runs order by run_id limit 1",
        {},
    ).rows()
    # A filter that keeps most of the runs is the slowest.
    filters = {"service": f"service={service}", "tag": tag, "agent": f"agent={agent[0]}"}
    pages |= {
        f"{name}, by {key}": (pages[name][0], pages[name][1] | {"where": where})
        for name in ("overview", "cost", "agents", "one agent", "handoffs", "runs", "compare")
        for key, where in filters.items()
        if where
    }
    return {
        name: Address.parse(url(page, **{"since": "all"} | parameters))
        for name, (page, parameters) in pages.items()
    }


def time_page(store, address):
    """Render a page as on a first visit: the store is opened again, and nothing is cached."""
    started = time.perf_counter()
    with open_query(store) as query:
        stopwatch = Stopwatch(query)
        page = Site(store).render(stopwatch, address, store_stats(stopwatch))
    return stopwatch, time.perf_counter() - started, page.pending_jobs


def time_warm_page(store, address, rounds):
    """Render it again and again from one open store, as when a collector is running."""
    with open_query(store) as query:
        site, seconds = Site(store), []
        for _ in range(rounds):
            site.run_cache = RunCache()
            site.render(stopwatch := Stopwatch(query), address, store_stats(stopwatch))
            seconds.append(stopwatch.seconds)
    return statistics.median(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--only", default="", help="measure only the pages whose names contain this"
    )
    parser.add_argument("--queries", action="store_true", help="list each page's queries too")
    options = parser.parse_args()
    with open_query(options.store) as query:
        size, addresses = store_stats(query), page_addresses(query)
    print(f"{size.spans:,} spans in {size.runs:,} runs; medians of {options.rounds}, in seconds")
    print(f"{'page':24}{'queries':>8}{'query time':>12}{'total time':>12}{'warm':>8}")
    background_jobs = {}
    for name, address in addresses.items():
        if options.only not in name:
            continue
        stopwatches, page_seconds, awaited = zip(
            *(time_page(options.store, address) for _ in range(options.rounds)), strict=True
        )
        seconds = statistics.median(stopwatch.seconds for stopwatch in stopwatches)
        last_round = stopwatches[-1].times
        total, warm = (
            statistics.median(page_seconds),
            time_warm_page(options.store, address, options.rounds),
        )
        print(f"{name:24}{len(last_round):8}{seconds:12.2f}{total:12.2f}{warm:8.2f}")
        for query_seconds, sql in last_round if options.queries else ():
            print(f"    {query_seconds:6.3f}  {sql[:110]}")
        background_jobs |= {job.key: job for job in awaited[-1]}
    for job in background_jobs.values():
        with open_query(options.store) as query:
            job.compute(stopwatch := Stopwatch(query))
        name = f"{job.key[0]}, deferred"
        print(f"{name:24}{len(stopwatch.times):8}{stopwatch.seconds:12.2f}")


if __name__ == "__main__":
    main()
