"""Each channel, and who is charged."""

import pytest

from support.literal import Trace, costs, edges, run_of, runs_of


def waits(run):
    return [h.wait_ns / 1e9 for h in run.handoffs if h.channel != "entry"]


def downstream(run):
    return {f"{s}>{r}": round(usd * 1000, 9) for (s, r, _), usd in run.downstream_usd.items()}


def test_a_call_is_one_handoff_and_its_return_is_not_another():
    t = Trace()
    boss = t.agent("boss", 0, 9)
    t.chat(2, 3, t.agent("helper", 1, 4, t.tool("ask", 1, 4, boss)))
    t.chat(5, 6, boss, (2000, 0))
    run = run_of(t)
    assert edges(run) == [("boss", "helper", "call")]
    assert costs(run) == {"(entry)>boss": 4, "boss>helper": 2}
    assert downstream(run) == {"(entry)>boss": 6, "boss>helper": 2}


def test_a_transfer_waits_from_the_senders_end():
    t = Trace()
    root = t.root(0, 9)
    t.tool("transfer_to_billing_agent", 1, 2, t.agent("Triage", 0, 3, root))
    t.agent("Billing Agent", 5, 9, root)
    run = run_of(t)
    assert (edges(run), waits(run)) == ([("Triage", "Billing Agent", "transfer")], [2])


def test_a_tool_that_is_only_named_like_a_transfer_is_not_one():
    t = Trace()
    root = t.root(0, 9)
    t.tool("transfer_to_savings", 1, 2, t.agent("teller", 0, 3, root))
    t.agent("auditor", 5, 9, root)
    assert edges(run_of(t)) == [("teller", "auditor", "order")]


def test_a_message_is_one_handoff_for_each_receiver():
    t = Trace()
    root = t.root(0, 9)
    send = t.send(1, t.agent("a", 0, 2, root), size=40)
    t.agent("b", 3, 4, root, links=[send])
    t.agent("c", 5, 6, root, links=[send])
    run = run_of(t)
    assert edges(run) == [("a", "b", "message"), ("a", "c", "message")]
    assert (waits(run), [h.size for h in run.handoffs[1:]]) == ([2, 4], [40, 40])


def test_one_message_seen_in_many_ways_is_one_handoff():
    t = Trace()
    send = t.send(1, t.agent("a", 0, 2))
    t.receive(2, 3, send, send)
    handling = t.receive(3, 6, send, send, operation="process")
    t.agent("b", 4, 5, handling, links=[send])
    run = run_of(t)
    assert (edges(run), waits(run)) == ([("a", "b", "message")], [2])


def test_an_agent_under_a_send_was_sent_a_message_and_not_called():
    t = Trace()
    t.agent("b", 3, 4, t.send(1, t.agent("a", 0, 2)))
    assert edges(run_of(t)) == [("a", "b", "message")]


def test_a_receipt_before_the_send_waits_zero_and_reports_skew():
    t = Trace()
    root = t.root(0, 9)
    t.agent("b", 1, 9, root, links=[t.send(3, t.agent("a", 0, 4, root))])
    run = run_of(t)
    assert (waits(run), [repair.kind for repair in run.repairs]) == ([0], ["clock_skew"])


def test_messages_with_no_call_between_them_share_and_a_later_one_takes_over():
    t = Trace()
    root = t.root(0, 20)
    sends = [t.send(1, t.agent(name, 0, 1, root)) for name in "abc"]
    w = t.agent("w", 2, 20, root)
    t.receive(2, 3, w, sends[0])
    t.receive(3, 4, w, sends[1])
    t.chat(5, 6, w)
    t.receive(7, 8, w, sends[2])
    t.chat(9, 10, w, (3000, 0))
    run = run_of(t)
    assert {k: v for k, v in costs(run).items() if v} == {"a>w": 1, "b>w": 1, "c>w": 6}
    assert [downstream(run)[row] for row in ("a>w", "b>w", "c>w")] == [8, 8, 6]


def test_a_tool_call_closes_a_group_of_messages():
    t = Trace()
    root = t.root(0, 20)
    sends = [t.send(1, t.agent(name, 0, 1, root)) for name in "ab"]
    w = t.agent("w", 2, 20, root)
    t.receive(2, 3, w, sends[0])
    t.tool("search", 3, 4, w, {"hoptrace.cost_usd": 0.005})
    t.receive(5, 6, w, sends[1])
    t.chat(7, 8, w)
    assert {k: v for k, v in costs(run_of(t)).items() if v} == {"a>w": 5, "b>w": 2}


def test_state_is_one_handoff_for_each_write_and_reading_turn():
    t = Trace()
    root = t.root(0, 9)
    a = t.agent("a", 0, 2, root)
    write = t.write("k", 1, a)
    t.read("k", 1.5, a, write)
    b = t.agent("b", 3, 9, root)
    t.read("k", 4, b, write)
    t.read("k", 5, b, write)
    t.chat(6, 7, b)
    run = run_of(t)
    assert (edges(run), waits(run), costs(run)["a>b"]) == ([("a", "b", "state")], [3], 2)


def test_state_is_not_charged_where_another_agent_started_the_turn():
    t = Trace()
    boss = t.agent("boss", 0, 9)
    write = t.write("k", 1, t.agent("a", 0, 2, boss))
    b = t.agent("b", 3, 9, boss)
    t.read("k", 4, b, write)
    t.chat(6, 7, b)
    run = run_of(t)
    assert (costs(run)["a>b"], costs(run)["boss>b"], downstream(run)["a>b"]) == (0, 2, 2)


def test_order_is_inferred_over_a_fork_and_a_join():
    t = Trace()
    root = t.root(0, 9)
    for name, start, end in [("plan", 0, 1), ("x", 2, 4), ("y", 3, 6), ("write", 7, 9)]:
        t.agent(name, start, end, root)
    assert [edge[:2] for edge in edges(run_of(t))] == [
        ("plan", "x"),
        ("plan", "y"),
        ("x", "write"),
        ("y", "write"),
    ]


def test_a_turn_that_continues_its_agents_last_inherits_its_handoff():
    t = Trace()
    root = t.root(0, 9)
    t.agent("a", 0, 1, root)
    t.chat(2, 3, t.agent("b", 2, 3, root))
    t.chat(4, 5, t.agent("b", 4, 5, root))
    run = run_of(t)
    assert edges(run) == [("a", "b", "order")]
    assert (costs(run)["a>b"], downstream(run)["a>b"]) == (4, 4)


def test_calls_outside_any_agent_are_charged_to_none_and_the_entry():
    t = Trace()
    t.chat(1, 2, t.root(0, 3))
    assert costs(run_of(t)) == {"(entry)>(none)": 2}


def test_downstream_counts_a_call_once_however_many_ways_lead_to_it():
    t = Trace()
    root = t.root(0, 9)
    plan = t.agent("plan", 0, 1, root)
    workers = [t.agent("work", 2, 4, root, links=[t.send(1, plan)]) for _ in range(2)]
    for worker in workers:
        t.chat(2, 3, worker)
    t.chat(6, 7, t.agent("write", 5, 9, root, links=[t.send(4, worker) for worker in workers]))
    assert downstream(run_of(t)) == {"(entry)>plan": 6, "plan>work": 6, "work>write": 2}


def test_carry_is_the_payloads_share_of_the_receivers_input():
    t = Trace()
    root = t.root(0, 9)
    b = t.agent("b", 2, 9, root, links=[t.send(1, t.agent("a", 0, 1, root), size=1000)])
    t.chat(3, 4, b, (1000, 500))
    assert run_of(t).handoffs[-1].carry_usd == pytest.approx(250 * 2 / 1e6)


def test_a_root_that_links_to_one_trace_joins_its_run():
    producer, consumer = Trace(), Trace()
    consumer.agent("b", 0, 4, links=[producer.send(2, producer.agent("a", 1, 2))])
    run = run_of(consumer, producer)
    assert (run.id, edges(run)) == (producer.id, [("a", "b", "message")])


def test_a_batch_consumer_is_its_own_run_and_has_its_handoffs():
    first, second, batch = Trace(), Trace(), Trace()
    sends = [t.send(1, t.agent(name, 0, 1)) for t, name in ((first, "a"), (second, "b"))]
    batch.chat(6, 7, batch.agent("digest", 5, 9, links=sends))
    *senders, run = runs_of(first, second, batch)
    assert [edges(each) for each in senders] == [[], []]
    assert (costs(run), waits(run)) == ({"a>digest": 1, "b>digest": 1}, [4, 4])
