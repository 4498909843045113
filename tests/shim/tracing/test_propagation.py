"""Propagating the trace into threads, executors and child processes."""

import asyncio
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import hoptrace
from hoptrace_collector import connect
from support.agents import started, think
from support.processes import script
from support.stores import counts


def test_context_follows_threads_and_executors_but_does_not_stay_in_them(traced):
    tool = hoptrace.tool("lookup")(lambda: time.sleep(0))

    @hoptrace.agent
    async def boss(pool):
        await asyncio.get_running_loop().run_in_executor(pool, tool)
        started(think).join()

    with ThreadPoolExecutor(1) as pool:
        asyncio.run(boss(pool))
        pool.submit(think, 5).result()
    db = traced()
    assert db.sql("select agent, kind from calls order by started_at").rows() == [
        ("boss", "tool"),
        ("boss", "model"),
        ("(none)", "model"),
    ]
    assert db.runs().height == 2


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_context_and_settings_follow_child_processes(tmp_path, store, method):
    program = f"""
        import multiprocessing, hoptrace
        from concurrent.futures import ProcessPoolExecutor

        @hoptrace.agent
        def helper(secret):
            return 1

        @hoptrace.agent
        def boss(processes):
            child = processes.Process(target=helper, args=("project-42",))
            child.start()
            child.join()
            with ProcessPoolExecutor(1, processes) as pool:
                pool.submit(helper, "project-42").result()
            with processes.Pool(1) as pool:
                pool.map(helper, ["project-42"])

        if __name__ == "__main__":
            hoptrace.init(store={str(store)!r}, redact=r"project-\\d+")
            boss(multiprocessing.get_context({method!r}))
    """
    assert script(tmp_path, program).stderr == ""
    db = connect(store)
    assert (db.runs()["status"].to_list(), counts(db)) == (["ok"], {"boss>helper call": 3})
    assert "project-42" not in str(db.sql("from spans").rows())


@pytest.mark.parametrize("first", ["", "hoptrace.agent(lambda: None)()"])
@pytest.mark.parametrize("kind", ["threads", "processes", "exit"])
def test_each_kind_of_patch_can_be_turned_off(tmp_path, first, kind):
    program = f"""
        import concurrent.futures as futures, multiprocessing, os, signal, threading
        import hoptrace

        def functions():
            return dict(
                threads=[threading.Thread.start, futures.ThreadPoolExecutor.submit],
                processes=[multiprocessing.Process.start, futures.ProcessPoolExecutor.submit],
                exit=[os._exit, signal.getsignal(signal.SIGTERM)],
            )

        originals = functions()
        {first}
        hoptrace.init(patch_{kind}=False)
        hoptrace.agent(lambda: None)()
        print(*(kind for kind, now in functions().items() if now == originals[kind]))
    """
    assert script(tmp_path, program).stdout.split() == [kind]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")
def test_deferred_annotations_and_interpreter_pools_work(tmp_path):
    program = """
        from concurrent.futures import InterpreterPoolExecutor
        from typing import TYPE_CHECKING
        import hoptrace

        if TYPE_CHECKING:
            from decimal import Decimal

        @hoptrace.agent
        def square(number: Decimal) -> Decimal:
            with InterpreterPoolExecutor(1) as pool:
                return pool.submit(pow, number, 2).result()

        print(square(7))
    """
    done = script(tmp_path, program)
    assert (done.stdout, done.stderr) == ("49\n", "")
