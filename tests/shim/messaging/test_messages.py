"""`send`, `receive` and `Queue`."""

import asyncio
import json
import queue
import time

import pytest

import hoptrace
from support.agents import started, think
from support.stores import agents, assert_balanced, counts, handoffs


@hoptrace.agent
def planner(tasks, *items):
    for item in items:
        tasks.put(item)


@hoptrace.agent
def announcer(payload="look into heat pumps", **address):
    with hoptrace.send(payload, **address) as headers:
        return json.loads(json.dumps(headers))


@hoptrace.agent
def handler(item=1):
    think(item if isinstance(item, int) else 1)


def run_costs(db):
    """Return the cost of each run, oldest first."""
    return db.runs()["cost_usd"].to_list()[::-1]


@pytest.fixture
def tasks():
    return hoptrace.Queue(queue.Queue(), name="tasks")


def test_headers_are_w3c_and_carry_the_trace_id(traced):
    with hoptrace.run() as run:
        headers = announcer(to="handler")
    assert headers["traceparent"].split("-")[1] == run.id
    assert headers["hoptrace"].startswith("v=1&")


@pytest.mark.parametrize("inside", [True, False])
def test_receive_inside_the_agent_or_around_it(traced, inside):
    @hoptrace.agent("handler")
    def receiving(headers):
        with hoptrace.receive(headers):
            think()

    def consume(headers):
        if inside:
            receiving(dict(headers))
        else:
            with hoptrace.receive({k.upper().encode(): v.encode() for k, v in headers.items()}):
                handler()

    started(consume, announcer(to="handler")).join()
    db = traced()
    assert (db.runs().height, agents(db)["handler"]["turns"]) == (1, 1)
    [(name, row)] = handoffs(db).items()
    assert (name, row["cost_usd"], row["payload_bytes"]) == ("announcer>handler message", 0.002, 20)
    assert_balanced(db)


def test_a_message_is_pending_until_it_is_read(traced):
    headers = announcer(to="handler")
    assert traced().sql("select status from handoffs where channel = 'message'").item() == "pending"
    with hoptrace.receive(headers):
        handler()
    assert traced().sql("select status from handoffs where channel = 'message'").item() == "read"


def test_an_exception_marks_the_message_failed(traced):
    @hoptrace.agent
    def sender():
        with pytest.raises(ConnectionError), hoptrace.send("x", to="handler"):
            raise ConnectionError

    sender()
    assert handoffs(traced())["sender>handler message"]["errors"] == 1


def test_a_batch_from_many_runs_stays_in_the_receivers_run(traced):
    @hoptrace.agent
    def digest(batch):
        with hoptrace.receive(batch):
            think()

    digest([dict(announcer(to="digest")) for _ in range(3)])
    db = traced()
    assert run_costs(db) == [0, 0, 0, 0.002]
    row = handoffs(db)["announcer>digest message"]
    assert (row["count"], row["pending"], row["cost_usd"]) == (3, 0, 0.002)


@pytest.mark.parametrize("headers", [None, {}, {"traceparent": "nonsense"}, {1: object()}])
def test_untraced_messages_can_be_received(traced, headers):
    with hoptrace.receive(headers):
        handler()
    assert (run_costs(traced()), counts(traced())) == ([0.002], {})


def test_a_queue_behaves_as_the_one_it_wraps(traced):
    unwrapped = queue.PriorityQueue(maxsize=3)
    tasks, item = hoptrace.Queue(unwrapped), (2, ["payload"])
    tasks.put(item)
    unwrapped.put((1, []))
    tasks.put_nowait((3, []))
    with pytest.raises(queue.Full):
        tasks.put((4, []), timeout=0.001)
    assert (tasks.full(), tasks.qsize(), tasks.get()) == (True, 3, (1, []))
    assert tasks.get() is item
    assert tasks.get_nowait() == (3, [])
    with pytest.raises(queue.Empty):
        tasks.get(block=False)


def test_the_queue_wait_is_on_the_critical_path(traced, tasks):
    @hoptrace.agent
    def worker():
        tasks.get()
        think()

    with hoptrace.run():
        planner(tasks, "job")
        time.sleep(0.1)
        worker()
    row = handoffs(traced())["planner>worker message"]
    assert row["wait_s"] >= row["critical_s"] >= 0.1
    assert_balanced(traced())


@pytest.mark.parametrize("timeout", [None, 0.002])
def test_a_long_lived_worker_keeps_the_runs_that_it_serves_separate(traced, tasks, timeout):
    @hoptrace.agent
    def worker():
        while True:
            try:
                job = tasks.get(timeout=timeout)
            except queue.Empty:
                continue
            if job is None:
                return
            think(job)
            tasks.task_done()

    thread = started(worker)
    for job in (1, 2, 3):
        time.sleep(0.05)
        planner(tasks, job)
        tasks.join()
    time.sleep(0.05)
    tasks.put(None)
    thread.join()
    db = traced()
    assert run_costs(db) == [0.002, 0.004, 0.006]
    assert (counts(db), agents(db)["worker"]["turns"]) == ({"planner>worker message": 3}, 3)
    assert db.sql("select distinct status, repairs from runs").rows() == [("ok", [])]
    overlapping = """
        from runs a, runs b
        where a.started_at < b.started_at
            and epoch(b.started_at - a.started_at) < a.duration_s
    """
    assert db.sql(overlapping).is_empty()
    assert_balanced(db)


@pytest.mark.parametrize("in_thread", [True, False])
def test_an_agent_called_for_each_item_joins_that_items_run(traced, tasks, in_thread):
    def serve():
        for _ in range(2):
            handler(tasks.get())

    planner(tasks, 1), planner(tasks, 2)
    started(serve).join() if in_thread else serve()
    assert run_costs(traced()) == [0.002, 0.004]
    assert counts(traced()) == {"planner>handler message": 2}


def test_receiving_a_reply_does_not_join_the_next_run_to_the_last(traced, tasks):
    for topic in ("first topic", "second topic"):
        planner(tasks, topic.upper())
        tasks.get()
    assert traced().runs().height == 2
    assert counts(traced()) == {"planner>(none) message": 2}


@pytest.mark.parametrize("drains", [True, False])
def test_several_messages_of_one_run_go_to_one_turn(traced, tasks, drains):
    @hoptrace.agent
    def writer():
        tasks.get(), tasks.get()
        if drains:
            with pytest.raises(queue.Empty):
                tasks.get(timeout=0.001)
        think()
        return "the finished draft"

    thread = started(writer)
    with hoptrace.run():
        for name in ("researcher", "analyst"):
            hoptrace.agent(name)(lambda: (think(seconds=0.05), tasks.put("found"))[1])()
        thread.join()
    db = traced()
    assert (db.runs().height, agents(db)["writer"]["turns"]) == (1, 1)
    for name in ("researcher", "analyst"):
        assert handoffs(db)[f"{name}>writer message"]["cost_usd"] == 0.001
        assert agents(db)[name]["critical_s"] >= 0.05
    [(self_s, duration_s)] = db.sql(
        "select self_s, duration_s from turns where agent = 'writer'"
    ).rows()
    assert self_s < duration_s - 0.02
    assert_balanced(db)


def test_asyncio_jobs_keep_their_runs_while_they_overlap(traced):
    async def work(job):
        await asyncio.sleep(0.02)
        think(job)

    @hoptrace.agent
    async def dispatcher(tasks):
        jobs = [asyncio.create_task(work(await asyncio.wait_for(tasks.get(), 5))) for _ in range(3)]
        await asyncio.gather(*jobs)

    @hoptrace.agent("planner")
    async def plan(tasks, job):
        await tasks.put(job)

    async def main():
        tasks = hoptrace.Queue(asyncio.Queue())
        await asyncio.gather(dispatcher(tasks), *(plan(tasks, job) for job in (1, 2, 3)))

    asyncio.run(main())
    assert run_costs(traced()) == [0.002, 0.004, 0.006]
    assert counts(traced()) == {"planner>dispatcher message": 3}


def test_joining_a_queue_is_waiting_for_its_workers(traced, tasks):
    @hoptrace.agent
    def worker():
        tasks.get()
        think(seconds=0.1)
        tasks.task_done()

    @hoptrace.agent
    def boss():
        tasks.put("job")
        tasks.join()

    thread = started(worker)
    boss()
    thread.join()
    rows = agents(traced())
    assert rows["worker"]["critical_s"] >= 0.1
    assert rows["boss"]["self_s"] < rows["boss"]["turn_p50_s"] - 0.09


def test_a_failed_job_fails_only_its_own_run(traced):
    @hoptrace.agent
    def worker(inbox):
        for headers, job in inbox:
            try:
                with hoptrace.receive(headers):
                    think(10 // job)
            except ZeroDivisionError:
                continue

    started(worker, [(dict(announcer(job, topic="jobs")), job) for job in (0, 5)]).join()
    db = traced()
    assert db.runs().select("status", "errors").rows() == [("ok", 0), ("error", 1)]
    assert handoffs(db)["announcer>worker message"]["errors"] == 1


def test_an_agent_with_one_message_stays_in_its_run_after_the_block(traced):
    @hoptrace.agent
    def once(headers):
        with hoptrace.receive(headers):
            think()
        think(2)

    once(dict(announcer()))
    assert (run_costs(traced()), agents(traced())["once"]["turns"]) == ([0.006], 1)


def test_a_message_received_inside_another_run_is_recorded_once(traced, tasks):
    with hoptrace.run("submit"):
        planner(tasks, {"item": 3})
    with hoptrace.run("process"):
        handler(**tasks.get())
    assert (run_costs(traced()), counts(traced())) == ([0.006, 0], {"planner>handler message": 1})


def test_an_idle_worker_does_not_lengthen_the_run_that_started_it(traced, tasks):
    @hoptrace.agent
    def worker():
        while tasks.get():
            think()
            tasks.task_done()

    with hoptrace.run():
        threads = [started(worker) for _ in range(2)]
        planner(tasks, "job")
        tasks.join()
    time.sleep(0.3)
    stopped_ns = time.time_ns()
    for _ in threads:
        tasks.put(None)
    for thread in threads:
        thread.join()
    [(started_at, duration_s, status)] = (
        traced().runs().select("started_at", "duration_s", "status").rows()
    )
    assert (status, started_at.timestamp() + duration_s < stopped_ns / 1e9) == ("ok", True)
    assert agents(traced())["worker"]["turns"] == 1


def test_a_helper_thread_only_fetches_for_the_agent_that_it_calls(traced, tasks):
    @hoptrace.agent
    def boss():
        thread = started(lambda: handler(tasks.get()))
        planner(tasks, 2)
        thread.join()

    boss()
    assert counts(traced()) == {
        "boss>planner call": 1,
        "boss>handler call": 1,
        "planner>handler message": 1,
    }
