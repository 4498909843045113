"""`hoptrace.run`: each one is a run of its own, and a trace without agent work is none."""

import asyncio
import functools
import inspect
import queue
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from opentelemetry import trace

import hoptrace
from support.agents import act, started, think
from support.pages import render_page, text
from support.processes import hoptrace as command
from support.processes import report, script
from support.stores import assert_balanced, cost_by, counts

WEB = trace.get_tracer("web")


def in_a_message():
    with hoptrace.run("nightly"), hoptrace.send("go", topic="jobs") as headers:
        pass
    return hoptrace.receive(headers)


@pytest.mark.parametrize(
    "around",
    [
        in_a_message,
        lambda: WEB.start_as_current_span("POST /digest"),
        lambda: hoptrace.run("batch", user="operator"),
        lambda: hoptrace.agent("dispatcher"),
    ],
)
def test_runs_side_by_side_each_bill_their_own_user(traced, store, around):
    with around():
        for customer in ("ada", "bob", "cy"):
            with hoptrace.run("digest", user=customer):
                act("writer", lambda: think(10))
    digests = "select user, cost_usd, status from runs where name = 'digest' order by 1"
    assert traced().sql(digests).rows() == [(each, 0.02, "ok") for each in ("ada", "bob", "cy")]
    assert traced().sql("select sum(cost_usd) from runs").item() == pytest.approx(0.06)
    assert_balanced(traced())
    command("delete", "--user", "bob", "--store", store)
    assert traced().sql(digests)["user"].to_list() == ["ada", "cy"]


def test_concurrent_runs_keep_their_own_work(traced):
    async def serve(thousands):
        async with hoptrace.run("chat", user=str(thousands)):
            await asyncio.sleep(0.01 / thousands)
            await asyncio.to_thread(think, thousands)

    async def main():
        with WEB.start_as_current_span("POST /batch"):
            await asyncio.gather(*map(serve, (1, 2, 3)))

    asyncio.run(main())
    assert cost_by(traced(), "user") == {"1": 0.002, "2": 0.004, "3": 0.006}


def test_a_nested_run_inherits_the_labels_that_it_does_not_give(traced):
    with hoptrace.run("outer", user="ada", session="s1", tags={"plan": "pro", "step": "1"}):
        think(1)
        with hoptrace.run("lookup", tags={"step": "2"}):
            think(2)
            with hoptrace.run("deepest", user="bob"):
                think(3)
        think(4)
    select = "select name, user, session, tags ->> 'plan', tags ->> 'step', cost_usd from runs"
    assert traced().sql(f"{select} order by started_at").rows() == [
        ("outer", "ada", "s1", "pro", "1", 0.01),
        ("lookup", "ada", "s1", "pro", "2", 0.004),
        ("deepest", "bob", "s1", "pro", "2", 0.006),
    ]


def test_a_run_in_another_process_inherits_from_the_messages_run(traced, tmp_path, store):
    order = hoptrace.run("order", user="ada", tags={"plan": "pro"})
    with order, hoptrace.agent("planner"), hoptrace.send("go", to="worker") as headers:
        pass
    worker = f"""
        import hoptrace
        with hoptrace.receive({headers!r}), hoptrace.run("job"), hoptrace.agent("worker"):
            with hoptrace.run("step"), hoptrace.llm("gpt-4.1") as call:
                call.usage(input_tokens=1000, output_tokens=0)
    """
    traced()
    script(tmp_path, worker, HOPTRACE_STORE=store)
    assert traced().sql("select name, user, tags ->> 'plan' from runs order by 1").rows() == [
        (name, "ada", "pro") for name in ("job", "order", "step")
    ]
    assert counts(traced()) == {"planner>worker message": 1}


@pytest.mark.parametrize("transport", ["headers", "queue"])
def test_a_run_that_takes_a_message_is_its_only_receiver(traced, transport):
    tasks = hoptrace.Queue(queue.Queue())
    with hoptrace.agent("planner"):
        if transport == "queue":
            tasks.put("Write the brief.")
        else:
            with hoptrace.send("Write the brief.", to="worker") as headers:
                pass

    def work():
        receipt = nullcontext(tasks.get()) if transport == "queue" else hoptrace.receive(headers)
        with receipt as task, hoptrace.run("job"):
            hoptrace.agent("worker")(lambda task: think())(task)

    started(work).join()
    assert cost_by(traced(), "name") == {"planner": 0, "job": 0.002}
    assert counts(traced()) == {"planner>worker message": 1}
    assert traced().messages().select("status", "receivers").rows() == [("read", ["worker"])]
    assert_balanced(traced())


def plain():
    think()
    return [1]


async def coroutine():
    await asyncio.sleep(0)
    return plain()


def generator():
    yield from plain()


async def async_generator():
    yield (await coroutine())[0]


class Callable:
    async def __call__(self):
        return await coroutine()


async def consume(result):
    result = await result if inspect.iscoroutine(result) else result
    return [each async for each in result] if hasattr(result, "__anext__") else list(result)


@pytest.mark.parametrize(
    "target",
    [
        *(plain, coroutine, generator, async_generator, Callable(), functools.partial(coroutine)),
        *(lambda: coroutine(), lambda: generator(), lambda: async_generator()),
    ],
)
def test_as_a_decorator_it_covers_the_work_of_any_callable(traced, target):
    decorated = hoptrace.run("job", session="s1", user="ada")(target)
    for _ in range(2):
        assert asyncio.run(consume(decorated())) == [1]
    assert traced().runs().select("name", "session", "user", "cost_usd").rows() == (
        [("job", "s1", "ada", 0.002)] * 2
    )


def test_it_decorates_without_arguments_and_refuses_a_class(traced):
    assert hoptrace.run(plain)() == [1]
    assert traced().runs()["name"].to_list() == ["plain"]
    with pytest.raises(TypeError, match="needs a function"):
        hoptrace.run("x")(Callable)


def test_a_generators_run_does_not_take_in_its_consumers_work(traced):
    @hoptrace.run("producer")
    def produce():
        for _ in range(2):
            yield think(1)

    with hoptrace.run("consumer"):
        for _ in produce():
            think(10)
    assert cost_by(traced(), "name") == {"producer": 0.004, "consumer": 0.04}


def test_one_run_object_serves_several_threads(traced):
    block = hoptrace.run("job")

    def work(thousands):
        with block:
            think(thousands, seconds=0.02)

    for thread in [started(work, thousands) for thousands in (1, 2, 3)]:
        thread.join()
    assert sorted(traced().runs()["cost_usd"]) == [0.002, 0.004, 0.006]


def health_checks(count):
    for _ in range(count):
        with WEB.start_as_current_span("GET /health") as span:
            WEB.start_span("SELECT 1").end()
    return trace.format_trace_id(span.get_span_context().trace_id)


def test_a_trace_without_agent_work_is_no_run_but_still_opens(traced, store):
    trace_id = health_checks(5)
    with WEB.start_as_current_span("POST /ask"):
        think()
    db = traced()
    assert (db.runs().height, db.runs(other_traces=True).height) == (1, 5)
    assert db.sql("select count(*) from spans").item() == 12
    assert len(report("runs", "--other-traces", "--store", store)) == 5
    assert db.postmortem(trace_id[:12]).verdict.startswith("Not a run")
    assert "SELECT 1" in text(render_page(store, f"/postmortem?run={trace_id}"))
    span_id = re.search(r"SELECT 1 \[(\w+)", db.postmortem(trace_id).verdict)[1]
    assert "SELECT 1" in command("show", span_id, "--store", store).stdout


def test_a_store_with_only_other_traces_says_so(traced, store):
    health_checks(2)
    assert traced().doctor()["check"].to_list() == ["no_runs"]
    for name in ("runs", "agents", "postmortem"):
        assert "--other-traces" in command(name, "--store", store).stderr


def test_seeded_random_numbers_are_unchanged_and_ids_stay_unique(traced):
    draws = []
    for work in (lambda: None, think, think):
        random.seed(7)
        work()
        draws.append(random.random())
    assert (len(set(draws)), traced().runs().height) == (1, 2)


def job(user=None):
    with hoptrace.run("job", user=user):
        think(), think()


def first_request():
    return hoptrace.run("request", user="ada", session="ada's", max_cost_usd=0.003)


def jobs(db):
    select = "select user, session, cost_usd from runs where name = 'job' order by started_at"
    return db.sql(select).rows()


@pytest.mark.parametrize("wrap", [lambda function: function, hoptrace.agent])
@pytest.mark.parametrize("started_by", ["the run", "a stream"])
def test_a_thread_that_outlives_its_run_passes_nothing_on_to_later_runs(traced, wrap, started_by):
    users = queue.Queue()
    loop = wrap(lambda: [job(user) for user in iter(users.get, "stop")])

    def start():
        yield started(loop)

    with first_request():
        [thread] = start() if started_by == "the run" else hoptrace.agent(start)()
    for user in ("bob", None, "stop"):
        users.put(user)
    thread.join()
    assert jobs(traced()) == [("bob", None, 0.004), (None, None, 0.004)]


def test_a_task_that_outlives_its_run_inherits_only_from_runs_that_are_open(traced):
    @hoptrace.agent
    async def worker():
        job("bob"), job("cy")

    async def main():
        with hoptrace.run("shift", session="night"):
            with first_request():
                task = asyncio.create_task(worker())
            await task

    asyncio.run(main())
    assert jobs(traced()) == [("bob", "night", 0.004), ("cy", "night", 0.004)]


@pytest.mark.parametrize("how", ["message", "executor", "generator", "stream"])
def test_work_that_an_ended_run_asked_for_still_inherits_from_it(traced, how):
    tasks, has_ended = hoptrace.Queue(queue.Queue()), threading.Event()

    def steps():
        yield job()

    with ThreadPoolExecutor(1) as pool:
        with first_request():
            if how == "message":
                tasks.put("go")
                finish = started(lambda: (has_ended.wait(), tasks.get(), act("w", job))).join
            elif how == "executor":
                finish = pool.submit(lambda: (has_ended.wait(), job())).result
            else:
                stream = hoptrace.agent(steps if how == "generator" else lambda: steps())()
                finish = functools.partial(list, stream)
        has_ended.set()
        finish()
    assert jobs(traced()) == [("ada", "ada's", 0.004)]
