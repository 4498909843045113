"""Tests of a team's cost and handoffs. Run them with `pytest examples/test_team.py`."""

import hoptrace


@hoptrace.agent
def researcher(topic):
    with hoptrace.llm("gpt-4.1") as call:  # your model call goes here
        call.usage(input_tokens=1200, output_tokens=300)
    return f"notes on {topic}"


@hoptrace.agent
def writer(notes):
    with hoptrace.llm("gpt-4o-mini") as call:
        call.usage(input_tokens=900, output_tokens=400)


def test_a_brief_is_cheap_and_takes_the_direct_route(hoptrace_db):
    writer(researcher("heat pumps"))

    assert hoptrace_db.cost_usd() < 0.01
    assert hoptrace_db.cost_usd("writer") < hoptrace_db.cost_usd("researcher")
    assert hoptrace_db.route() == [("researcher", "writer")]


def test_each_brief_stays_within_its_budget(hoptrace_db):
    for topic in ("heat pumps", "night trains"):
        writer(researcher(topic))

    hoptrace_db.assert_within({"run_cost_usd": 0.01, "forbidden_findings": ["loop"]})
    assert hoptrace_db.runs()["status"].to_list() == ["ok", "ok"]
