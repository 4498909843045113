"""Many runs of a small team, with each agent's calls given as plain values."""

from support.literal import Trace

HOUR = 3600
CACHED = "gen_ai.usage.cache_read.input_tokens"


def call(given=1000, made=0, cached=0, model="gpt-4.1", **more):
    """By default it costs $0.002."""
    return {"tokens": (given, made), "model": model, "more": {CACHED: cached} | more}


def run_of(at, version=None, seconds=1, fails=(), versions=None, service=None, **agents):
    """Each agent makes its calls, and sends the next a message. Returns the trace."""
    t = Trace()
    resource = {"service.version": version, "service.name": service}
    end = at + seconds * len(agents)
    root = t.root(at, end, resource={key: value for key, value in resource.items() if value})
    inbox = []
    for name, calls in agents.items():
        more = {"gen_ai.agent.version": (versions or {}).get(name)}
        error = "boom" if name in fails else None
        turn = t.agent(name, at, at + seconds, root, more, links=inbox, error=error)
        for n, each in enumerate(calls):
            t.chat(at + seconds * n / len(calls), at + seconds * (n + 1) / len(calls), turn, **each)
        at += seconds
        inbox = [t.send(at, turn)] if at < end else []
    return t


def scored(t, name, value, agent=None):
    attributes = {
        "gen_ai.evaluation.name": name,
        "gen_ai.evaluation.score.value": value,
        "hoptrace.score.agent": agent,
        "hoptrace.lane": "main",
    }
    t.span("score", 10**7, 10**7, t.spans[0], attributes, scope="hoptrace")
    return t


def spans_of(traces):
    return [span for t in traces for span in t.spans]


def big_and_small(start=0):
    """Two weeks. `big` runs 30 times in each, and `small`, on its own, 10 times and then 120."""
    week = 7 * 24 * HOUR
    counts = {"big": (30, 30), "small": (10, 120)}
    calls = {"big": [call(12_000, 2000)], "small": [call(1000, 100)]}
    return [
        run_of(start + week * (later + (n + 0.5) / runs), None, len(name), **{name: calls[name]})
        for name in counts
        for later, runs in enumerate(counts[name])
        for n in range(runs)
    ]
