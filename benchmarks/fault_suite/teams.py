"""Four team structures that pass a note along a route. Each agent calls `scenario.work`."""

import queue
from contextlib import suppress

import hoptrace
from fault_suite.noise import repeated_worker_calls


def _work_function(scenario, index):
    return lambda note: scenario.work(index, note)


def _without_arguments(step, index):
    return lambda: step(index)


def chain(scenario):
    note = scenario.request
    for index in range(len(scenario.plan.route)):
        note = scenario.make_team_member(index, _work_function(scenario, index))(note)


def hub(scenario):
    """The supervisor has one long turn, and rewrites each answer as the next worker's task."""

    def supervise(note):
        if scenario.rng.random() < 0.5:
            repeated_worker_calls(scenario)
        for index, role in enumerate(scenario.plan.route):
            work = _work_function(scenario, index)
            note = (
                work(note) if role == "supervisor" else scenario.make_team_member(index, work)(note)
            )
        return note

    scenario.make_agent("supervisor", supervise)(scenario.request)


def mesh(scenario):
    """Each agent has an inbox, and also sends tips to agents later in the route."""
    route = scenario.plan.route
    inboxes = [hoptrace.Queue(queue.Queue(), name=f"{role}.inbox") for role in route]
    tips = [hoptrace.Queue(queue.Queue(), name=f"{role}.tips") for role in route]

    def peer(index):
        note = None if index else scenario.request
        with suppress(queue.Empty):
            note = inboxes[index].get_nowait()
        while not tips[index].empty():
            tips[index].get_nowait()
        for later in tips[index + 2 :]:
            if scenario.rng.random() < 0.3:
                later.put(
                    {
                        "topic": scenario.topic,
                        "summary": f"See table {scenario.next_number()}.",
                        "units": 1,
                    }
                )
        note = scenario.work(index, note)
        if note is not None and index + 1 < len(route):
            inboxes[index + 1].put(note)

    for index in range(len(route)):
        scenario.make_team_member(index, _without_arguments(peer, index), returns=False)()


def blackboard(scenario):
    """Each agent reads the section before its own, and skims some earlier ones."""
    route = scenario.plan.route

    def contribute(index):
        note = scenario.board[route[index - 1]] if index else scenario.request
        for role in route[: max(index - 1, 0)]:
            if scenario.rng.random() < 0.3:
                scenario.board.get(role)
        scenario.board[route[index]] = note = scenario.work(index, note)
        return note

    for index in range(len(route)):
        scenario.make_team_member(index, _without_arguments(contribute, index))()


TEAMS = {"hub": hub, "chain": chain, "mesh": mesh, "blackboard": blackboard}
