"""Four ways to move the work along a route. `play.work` is what an agent does with it."""

import queue
from contextlib import suppress

import hoptrace
from fault_suite.noise import many_visits


def _worker(play, at):
    return lambda note: play.work(at, note)


def _unprompted(step, at):
    return lambda: step(at)


def chain(play):
    note = play.request
    for at in range(len(play.plan.route)):
        note = play.member(at, _worker(play, at))(note)


def hub(play):
    """The supervisor has one long turn, and rewrites each answer as the next worker's task."""

    def supervise(note):
        if play.rng.random() < 0.5:
            many_visits(play)
        for at, role in enumerate(play.plan.route):
            work = _worker(play, at)
            note = work(note) if role == "supervisor" else play.member(at, work)(note)
        return note

    play.agent("supervisor", supervise)(play.request)


def mesh(play):
    """Peers with an inbox each, who also send tips to peers further on."""
    route = play.plan.route
    inboxes = [hoptrace.Queue(queue.Queue(), name=f"{role}.inbox") for role in route]
    tips = [hoptrace.Queue(queue.Queue(), name=f"{role}.tips") for role in route]

    def peer(at):
        note = None if at else play.request
        with suppress(queue.Empty):
            note = inboxes[at].get_nowait()
        while not tips[at].empty():
            tips[at].get_nowait()
        for later in tips[at + 2 :]:
            if play.rng.random() < 0.3:
                later.put(
                    {"topic": play.topic, "summary": f"See table {play.serial()}.", "units": 1}
                )
        note = play.work(at, note)
        if note is not None and at + 1 < len(route):
            inboxes[at + 1].put(note)

    for at in range(len(route)):
        play.member(at, _unprompted(peer, at), returns=False)()


def blackboard(play):
    """Each agent reads the section before its own, and skims some earlier ones."""
    route = play.plan.route

    def contribute(at):
        note = play.board[route[at - 1]] if at else play.request
        for role in route[: max(at - 1, 0)]:
            if play.rng.random() < 0.3:
                play.board.get(role)
        play.board[route[at]] = note = play.work(at, note)
        return note

    for at in range(len(route)):
        play.member(at, _unprompted(contribute, at))()


TEAMS = {"hub": hub, "chain": chain, "mesh": mesh, "blackboard": blackboard}
