"""`instrument_redis_streams`, against a real Redis, with the reader in another process."""

import asyncio
import pickle

import pytest
import redis
import redis.asyncio

import hoptrace
from support.agents import act, started, think
from support.processes import script
from support.stores import assert_balanced, cost_by, counts

READER = """
    import hoptrace, redis

    client = hoptrace.instrument_redis_streams(redis.from_url({url!r}, **{options}))

    def work(fields):
        print(sorted(fields.values()))
        with hoptrace.llm("gpt-4.1") as call:
            call.usage(input_tokens=1000 * int(*fields.values()), output_tokens=0)

    def read(handle):
        while reply := client.xreadgroup("team", "one", {{"tasks": ">"}}, count={count}):
            entries = reply[0][1] if isinstance(reply, list) else next(iter(reply.values()))[0]
            for entry_id, fields in entries:
                handle(fields)

    {start}
"""


@pytest.mark.parametrize(
    ("options", "count", "start"),
    [
        ({}, 1, "read(hoptrace.agent('worker')(work))"),
        ({"decode_responses": True}, 10, "read(hoptrace.agent('worker')(work))"),
        ({"protocol": 3}, 10, "hoptrace.agent('worker')(read)(work)"),
        ({"protocol": 2}, 1, "hoptrace.agent('worker')(read)(work)"),
    ],
)
def test_each_entrys_work_is_in_its_run(traced, tmp_path, store, redis_url, options, count, start):
    client = hoptrace.instrument_redis_streams(redis.from_url(redis_url))
    client.xgroup_create("tasks", "team", mkstream=True)
    for size in (1, 2, 3):
        with hoptrace.run(user=f"user{size}"), hoptrace.agent("planner"):
            if size == 3:
                client.pipeline().xadd("tasks", {"size": size}).execute()
            else:
                client.xadd("tasks", {"size": size})
    program = READER.format(url=redis_url, options=options, count=count, start=start)
    done = script(tmp_path, program, HOPTRACE_STORE=store)
    assert (done.stdout.replace("b", "").split(), done.stderr) == (["['1']", "['2']", "['3']"], "")
    assert traced().sql(
        "select user, cost_usd, status from runs where user > '' order by 1"
    ).rows() == [(f"user{size}", 0.002 * size, "ok") for size in (1, 2, 3)]
    assert counts(traced()) == {"planner>worker message": 3}
    assert_balanced(traced())


def test_an_async_client_is_traced(traced, redis_url):
    async def main():
        async with hoptrace.instrument_redis_streams(redis.asyncio.from_url(redis_url)) as client:
            with hoptrace.agent("planner"):
                await client.xadd("tasks", {"topic": "heat pumps"})
            with hoptrace.agent("worker"):
                assert "traceparent" not in str(await client.xread({"tasks": 0}))
                think()

    asyncio.run(main())
    assert counts(traced()) == {"planner>worker message": 1}


def test_an_entry_can_be_dead_lettered(traced, redis_url):
    client = hoptrace.instrument_redis_streams(redis.from_url(redis_url, protocol=2))
    act("planner", lambda: client.xadd("tasks", {"topic": ""}))
    [(_, [(_, fields)])] = client.xread({"tasks": 0})
    hoptrace.dead_letter(fields, "the topic is blank")
    assert "dead-lettered: the topic is blank" in traced().postmortem().verdict


def work(fields):
    think(int(fields["size"]))


def peeking(entries):
    for _, fields in entries:
        assert (entries[-1][0], entries[0][1], len([each for each, _ in entries]))[2] == 3
        work(fields)


def in_sorted_order(entries):
    for _, fields in sorted(entries, key=lambda entry: -int(entry[1]["size"])):
        work(fields)


def in_reverse(entries):
    for _, fields in reversed(entries):
        work(fields)


def by_index(entries):
    for index in range(len(entries)):
        work(entries[index][1])


def between_other_loops(entries):
    ids = [each for each, _ in entries]
    for _, fields in entries:
        work(fields)
    assert [each for each, _ in entries] == ids


def through_a_tool(entries):
    hoptrace.tool("count")(len)(entries)
    for entry in sorted(entries):
        hoptrace.tool("handle")(lambda entry: work(entry[1]))(tuple(entry))


def read_three_customers(redis_url, handle, wrap):
    client = redis.from_url(redis_url, protocol=2, decode_responses=True)
    hoptrace.instrument_redis_streams(client)
    for size in (1, 2, 3):
        with hoptrace.run(user=str(size)), hoptrace.agent("planner"):
            client.xadd("tasks", {"size": size})
    started(wrap(lambda: handle(client.xread({"tasks": 0})[0][1]))).join()


@pytest.mark.parametrize("in_agent", [True, False])
@pytest.mark.parametrize(
    "handle", [peeking, in_sorted_order, in_reverse, by_index, between_other_loops, through_a_tool]
)
def test_each_customer_pays_once_however_the_entries_are_visited(
    traced, redis_url, handle, in_agent
):
    read_three_customers(redis_url, handle, hoptrace.agent("worker") if in_agent else lambda f: f)
    costs = {user: usd for user, usd in cost_by(traced(), "user").items() if usd}
    assert (costs, set(traced().runs()["status"])) == ({"1": 0.002, "2": 0.004, "3": 0.006}, {"ok"})
    assert not in_agent or counts(traced()) == {"planner>worker message": 3}
    assert_balanced(traced())


@pytest.mark.parametrize(
    "look",
    [
        lambda entries: [fields for _, fields in entries],
        lambda entries: [fields for _, fields in sorted(entries)],
        lambda entries: [fields for _, fields in entries[:2]],
        lambda entries: list(entries[-1]),
        lambda entries: pickle.loads(pickle.dumps(entries)),
    ],
)
def test_no_customer_pays_for_work_on_the_whole_batch(traced, redis_url, look):
    read_three_customers(
        redis_url, lambda entries: (look(entries), think()), hoptrace.agent("worker")
    )
    assert cost_by(traced(), "user") == {"1": 0, "2": 0, "3": 0, None: 0.002}
