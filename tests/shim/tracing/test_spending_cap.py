"""`max_cost_usd` and `run.cost_usd`, against the real clients and the reports."""

import asyncio
import pickle
import queue
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest

import hoptrace
from support.agents import act, started, think
from support.model_clients import CALL_STYLES, GPT
from support.processes import script


@pytest.mark.parametrize("style", CALL_STYLES)
def test_the_call_after_the_cap_is_not_sent_and_the_cost_equals_the_reports(traced, server, style):
    with pytest.raises(hoptrace.BudgetExceeded) as stop, hoptrace.run(max_cost_usd=0.004) as run:
        act("looper", lambda: [CALL_STYLES[style]() for _ in range(100)])
    [row] = traced().runs().to_dicts()
    assert (row["status"], row["model_calls"], row["errors"]) == ("stopped", len(server.ledger), 0)
    assert run.cost_usd == stop.value.cost_usd == pytest.approx(row["cost_usd"], abs=1e-12)
    costs = traced().sql("select cost_usd from calls order by started_at")["cost_usd"]
    assert costs[:-1].sum() < 0.004 <= costs.sum()


def test_the_post_mortem_shows_a_stop_and_who_spent_the_money(traced):
    with pytest.raises(hoptrace.BudgetExceeded), hoptrace.run("report", max_cost_usd=0.02):
        act("researcher", lambda: think(9))
        act("writer", lambda: [think(1), think(1)])
    postmortem = traced().postmortem()
    assert postmortem.verdict == (
        "Stopped: a spending cap of $0.0200 refused a model call after $0.0200 was spent: "
        "researcher $0.0180 (90%), writer $0.00200 (10%)."
    )
    assert postmortem.findings.select("kind", "agent").rows() == [("budget_exceeded", "researcher")]


def test_the_cap_holds_across_threads_and_tasks(traced):
    def spend():
        try:
            return think(1) or "sent"
        except hoptrace.BudgetExceeded:
            return "refused"

    async def in_a_task():
        return await asyncio.create_task(asyncio.to_thread(spend))

    with hoptrace.run(max_cost_usd=0.006) as run, ThreadPoolExecutor() as pool:
        started(spend).join()
        outcomes = [pool.submit(spend).result(), asyncio.run(in_a_task())]
        outcomes += [pool.submit(spend).result(), asyncio.run(in_a_task())]
    assert (outcomes, run.cost_usd) == (["sent", "sent", "refused", "refused"], 0.006)


def test_a_shared_worker_stops_only_for_the_run_that_is_over_its_cap(traced):
    tasks, outcomes = hoptrace.Queue(queue.Queue()), []

    @hoptrace.agent
    def worker():
        while name := tasks.get():
            try:
                outcomes.append((name, think(1) or "sent"))
            except hoptrace.BudgetExceeded:
                outcomes.append((name, "refused"))

    for name, cap in (("small", 0.001), ("large", 1)):
        with hoptrace.run(name, max_cost_usd=cap):
            tasks.put(name)
            tasks.put(name)
    tasks.put(None)
    started(worker).join()
    assert outcomes == [("small", "sent"), ("small", "refused"), *[("large", "sent")] * 2]


def test_an_outer_cap_covers_nested_runs_and_an_inner_cap_only_its_own(traced):
    with hoptrace.run("outer", max_cost_usd=0.01) as outer:
        with pytest.raises(hoptrace.BudgetExceeded), hoptrace.run("inner", max_cost_usd=0.002):
            think(1), think(1)
        think(4)
        with pytest.raises(hoptrace.BudgetExceeded) as stop, hoptrace.run("later"):
            think(1)
    assert (outer.cost_usd, stop.value.max_cost_usd) == (0.01, 0.01)


def test_custom_prices_and_tool_costs_count_as_in_the_reports(traced, store):
    store.mkdir(exist_ok=True)
    (store / "prices.toml").write_text('[models."house-7b"]\ninput = 3\noutput = 3\n')
    with hoptrace.run() as run:
        think(10, "house-7b")
        hoptrace.tool("search", cost_usd=0.005)(lambda: None)()
    assert run.cost_usd == traced().runs()["cost_usd"].item() == 0.035


@pytest.mark.warns
def test_an_unpriced_call_is_counted_apart_and_warned_of(traced, caplog):
    with hoptrace.run(max_cost_usd=1) as run:
        think(10, "house-7b")
        assert (run.cost_usd, run.unpriced_calls) == (None, 1)
        think(1)
    assert (run.cost_usd, run.unpriced_calls) == (0.002, 1)
    assert "max_cost_usd cannot count a call to house-7b" in caplog.text


def test_a_cap_of_zero_refuses_model_calls_but_no_other_request(traced, server):
    with hoptrace.run(max_cost_usd=0):
        with pytest.raises(hoptrace.BudgetExceeded):
            openai.OpenAI().chat.completions.with_raw_response.create(**GPT)
        with pytest.raises(anthropic.APIStatusError):  # The scripted server answers no GET.
            anthropic.Anthropic(max_retries=0).models.list()
    assert server.ledger == []


@pytest.mark.parametrize("cap", [-1, float("nan")])
def test_an_invalid_cap_is_refused(cap):
    with pytest.raises(ValueError, match="zero or more"):
        hoptrace.run(max_cost_usd=cap)


def test_the_exception_crosses_processes():
    assert pickle.loads(pickle.dumps(hoptrace.BudgetExceeded(1, 1.5))).cost_usd == 1.5


@pytest.mark.parametrize("environment", [{}, {"OTEL_TRACES_SAMPLER": "always_off"}])
def test_it_needs_only_the_shim_and_loads_prices_on_first_use(tmp_path, environment):
    program = """
        import sys, hoptrace

        def call():
            with hoptrace.llm("gpt-4.1") as call:
                call.usage(input_tokens=1000, output_tokens=0)

        with hoptrace.run():
            call()
        assert "genai_prices" not in sys.modules
        try:
            with hoptrace.run(max_cost_usd=0.001):
                call(), call()
        except hoptrace.BudgetExceeded as error:
            print(error)
        assert not {"duckdb", "hoptrace_analysis"} & sys.modules.keys()
    """
    done = script(tmp_path, program, **environment)
    assert done.stdout == "the run has spent $0.002, and its cap is $0.001\n"
