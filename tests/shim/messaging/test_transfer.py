"""`transfer`, and the ways in which its target can receive it."""

import pytest

import hoptrace
from support.agents import act, started, think
from support.stores import assert_balanced, handoffs


@pytest.mark.parametrize("receipt", ["by headers", "in another thread", "nested", "never"])
def test_a_transfer_is_one_handoff_however_it_is_received(traced, receipt):
    billing = hoptrace.agent("billing")(think)

    @hoptrace.agent
    def triage():
        headers = hoptrace.transfer("billing", "Refund it.", {"order": 7})
        if receipt == "nested":
            billing()
        return headers

    with hoptrace.run():
        headers = triage()
        if receipt == "in another thread":
            started(billing).join()
    if receipt == "by headers":
        with hoptrace.receive(headers):
            billing()
    [(name, row)] = handoffs(traced()).items()
    assert (name, row["count"], row["pending"]) == (
        "triage>billing transfer",
        1,
        receipt == "never",
    )
    assert row["cost_usd"] == (0 if receipt == "never" else 0.002)


def test_an_orchestrator_speaks_for_its_agents(traced):
    with hoptrace.agent("orchestrator"):
        act("researcher", think)
        hoptrace.transfer("writer", sender="researcher")
        act("writer", think)
        with hoptrace.send("Check it.", to="checker", sender="writer") as headers:
            pass
    with hoptrace.receive(headers):
        act("checker", think)
    assert {"researcher>writer transfer", "writer>checker message"} <= handoffs(traced()).keys()
    assert [name for name in handoffs(traced()) if name.startswith("orchestrator")] == [
        "orchestrator>researcher call"
    ]
    assert_balanced(traced())
