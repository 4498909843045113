"""Self time and the critical path."""

from support.literal import Trace, path, run_of


def self_s(run):
    return {turn.agent: turn.self_ns / 1e9 for turn in run.turns}


def test_self_time_leaves_out_called_agents_once_where_they_overlap():
    t = Trace()
    boss = t.agent("boss", 0, 10)
    t.agent("a", 1, 5, boss)
    t.agent("b", 3, 7, boss)
    t.chat(8, 9, boss)
    run = run_of(t)
    assert self_s(run) == {"boss": 4, "a": 4, "b": 4}
    assert path(run) == [("boss", 3), ("b", 4), ("boss", 3)]


def test_the_path_goes_through_the_queue_and_the_last_reply():
    t = Trace()
    root = t.root(0, 20)
    plan = t.agent("plan", 0, 2, root)
    quick = t.agent("quick", 3, 4, root, links=[t.send(2, plan)])
    slow = t.agent("slow", 9, 14, root, links=[t.send(2, plan)])
    t.agent("write", 15, 20, root, links=[t.send(4, quick), t.send(14, slow)])
    assert path(run_of(t)) == [
        ("plan", 2),
        ("plan>slow", 7),
        ("slow", 5),
        ("slow>write", 1),
        ("write", 5),
    ]


def test_time_blocked_on_a_queue_is_the_senders_and_not_the_receivers():
    t = Trace()
    root = t.root(0, 10)
    send = t.send(6, t.agent("a", 0, 7, root))
    t.receive(1, 6.5, t.agent("b", 0, 10, root), send)
    run = run_of(t)
    assert self_s(run) == {"a": 7, "b": 4.5}
    assert path(run) == [("a", 6), ("a>b", 0.5), ("b", 3.5)]


def test_a_message_that_had_already_arrived_delays_nothing():
    t = Trace()
    root = t.root(0, 10)
    send = t.send(1, t.agent("a", 0, 2, root))
    b = t.agent("b", 0, 10, root)
    t.chat(0, 5, b)
    t.receive(5, 6, b, send, operation="process")
    assert path(run_of(t)) == [("b", 10)]


def test_a_wait_with_no_span_of_its_own_is_inferred():
    t = Trace()
    root = t.root(0, 10)
    send = t.send(2, t.agent("a", 0, 2, root))
    t.receive(9, 10, t.agent("b", 0, 10, root), send, operation="process")
    run = run_of(t)
    assert (self_s(run)["b"], path(run)) == (1, [("a", 2), ("a>b", 7), ("b", 1)])


def test_the_path_goes_through_a_write_that_started_the_turn():
    t = Trace()
    root = t.root(0, 12)
    write = t.write("k", 1, t.agent("a", 0, 10, root))
    t.read("k", 3, t.agent("b", 3, 12, root), write)
    assert path(run_of(t)) == [("a", 1), ("a>b", 2), ("b", 9)]


def test_the_path_goes_through_a_write_that_was_polled_for():
    t = Trace()
    root = t.root(0, 12)
    write = t.write("k", 1, t.agent("a", 0, 2, root))
    b = t.agent("b", 0, 12, root)
    t.read("k", 0.5, b)
    t.read("k", 5, b, write)
    assert path(run_of(t)) == [("a", 1), ("a>b", 4), ("b", 7)]


def test_a_busy_reader_was_not_waiting_for_the_write():
    t = Trace()
    root = t.root(0, 12)
    write = t.write("k", 1, t.agent("a", 0, 2, root))
    t.read("k", 9, t.agent("b", 0, 12, root), write)
    assert path(run_of(t)) == [("b", 12)]


def test_the_root_waits_for_a_worker_but_its_sender_does_not():
    t = Trace()
    root = t.root(0, 10)
    t.agent("worker", 2, 9, t.send(1, t.agent("sender", 0, 3, root)))
    assert path(run_of(t)) == [("sender", 1), ("sender>worker", 1), ("worker", 7), ("(none)", 1)]

    t = Trace()
    t.agent("worker", 2, 4, t.send(1, t.agent("sender", 0, 9)))
    assert path(run_of(t)) == [("sender", 9)]


def test_a_copy_outside_the_agent_does_not_take_its_time():
    t = Trace()
    root = t.root(0, 10)
    t.chat(1, 9, t.agent("a", 0, 9, root), more={"gen_ai.response.id": "r"})
    t.chat(2, 9.5, root, more={"gen_ai.response.id": "r"}, scope="client")
    assert path(run_of(t)) == [("a", 9), ("(none)", 1)]


def test_a_score_does_not_lengthen_its_run():
    t = Trace()
    agent = t.agent("a", 0, 2)
    t.span("score", 500, 501, agent, {"gen_ai.evaluation.name": "helpful"})
    assert path(run_of(t)) == [("a", 2)]


def test_a_slight_overlap_does_not_hide_a_sibling():
    t = Trace()
    boss = t.agent("boss", 0, 10)
    t.agent("a", 1, 4.0005, boss)
    t.agent("b", 4, 9, boss)
    assert path(run_of(t)) == [("boss", 1), ("a", 3), ("b", 5), ("boss", 1)]
