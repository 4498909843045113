"""Agents that are named at run time."""

import asyncio

import pytest

import hoptrace
from support.agents import think
from support.stores import agents, counts


def team(**naming):
    class Agent:
        def __init__(self, name, delegate=None):
            self.name, self.delegate = name, delegate

        @hoptrace.agent(**naming)
        def run(self, task):
            think()
            return self.delegate.run(task) if self.delegate else None

    return Agent("planner", Agent("writer"))


@pytest.mark.parametrize(
    "name",
    [lambda self: self.name, lambda self, *args, **kwargs: self.name, lambda s, task: s.name],
)
def test_a_function_names_each_instance(traced, name):
    team(name=name).run(task="brief")
    assert counts(traced()) == {"planner>writer call": 1}
    assert traced().doctor().is_empty()


def test_a_function_names_the_instances_of_a_decorated_class(traced):
    @hoptrace.agent(name=lambda self: self.name)
    class Agent:
        def __init__(self, name):
            self.name = name

        def ask(self, other):
            self.answer()
            other.answer()

        def answer(self):
            think()

    Agent("planner").ask(Agent("writer"))
    assert {name: row["turns"] for name, row in agents(traced()).items()} == {
        "planner": 1,
        "writer": 1,
    }


@pytest.mark.warns
@pytest.mark.parametrize("name", [lambda self: self.missing, lambda self: None])
def test_a_function_that_gives_no_name_only_warns(traced, caplog, name):
    team(name=name).run("brief")
    assert (list(agents(traced())), "could not get a name" in caplog.text) == (["run"], True)


def test_doctor_notices_a_team_under_one_name(traced):
    team(name="Agent").run("brief")
    [problem] = traced().doctor().to_dicts()
    assert (problem["check"], "Agent → Agent" in str(problem)) == ("shared_agent_name", True)


def test_a_block_is_a_turn(traced):
    async def main():
        async with hoptrace.agent("planner"):
            with hoptrace.agent("writer", version=2):
                think()

    asyncio.run(main())
    with pytest.raises(KeyError), hoptrace.agent("checker"):
        raise KeyError("draft")
    assert counts(traced()) == {"planner>writer call": 1}
    assert traced().runs().select("status", "cost_usd").rows() == [("error", 0), ("ok", 0.002)]
