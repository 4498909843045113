"""Runs of several environments and customers, for the tests of filters."""

from datetime import datetime

from support.literal import ORIGIN_NS, Trace


def labelled_run(at, resource, user, tags, tokens, error=None):
    """Each agent makes one call of that many input tokens, at $2 a million, and hands over."""
    trace = Trace()
    labels = {"user.id": user, "session.id": f"{user}-chat"}
    labels |= {f"hoptrace.tag.{name}": value for name, value in tags.items()}
    parent = trace.root(at, at + 9, attributes=labels, error=error)
    for index, (agent, count) in enumerate(tokens.items()):
        parent = trace.agent(agent, at + index, at + 8, parent, {"gen_ai.agent.version": "p1"})
        trace.chat(at + index, at + index + 0.5, parent, (count, 0))
    for span in trace.spans:
        span.resource = resource
    return trace.spans


def run_at(moment, user, dollars, agent="writer"):
    """A run at a UTC time."""
    at = datetime.fromisoformat(f"{moment}Z").timestamp() - ORIGIN_NS / 1e9
    resource = {"service.name": "shop", "deployment.environment.name": "prod"}
    return labelled_run(at, resource, user, {"*": user}, {agent: int(dollars * 500_000)})


def autumn_runs():
    """Runs at the edges of the months of 2025. Berlin's clocks went back on 26 October."""
    return [
        *run_at("2025-09-30T21:30", "gone", 64),
        *run_at("2025-09-30T22:30", "gone", 32),  # In Berlin, 1 October.
        *run_at("2025-10-26T22:30", "Müller GmbH", 1),  # In Berlin, still the 26th.
        *run_at("2025-10-31T23:30", "Müller GmbH", 2),  # In Berlin, 1 November.
        *run_at("2025-11-03T12:00", "ann", 4),
        *run_at("2025-11-30T12:00", "Müller GmbH", 8),
        *run_at("2025-11-30T23:30", "ann", 16),  # In Berlin, 1 December.
    ]


def customer_runs():
    """Production costs $0.006 and $0.008, and staging $0.20."""
    shop = {"service.name": "shop", "service.version": "1", "deployment.environment.name": "prod"}
    desk = {"service.name": "desk", "service.version": "2", "deployment.environment": "prod"}
    staging = shop | {"deployment.environment.name": "staging"}
    return [
        *labelled_run(0, shop, "ann", {"plan": "pro"}, {"planner": 1000, "writer": 2000}),
        *labelled_run(20, desk, "bob", {"plan": "free", "user": "x"}, {"planner": 4000}, "Boom"),
        *labelled_run(40, staging, "ann", {"plan": "pro+", "beta": "True"}, {"tester": 100_000}),
    ]
