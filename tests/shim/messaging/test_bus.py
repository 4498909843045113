"""`Bus`, around different kinds of mailbox and event bus."""

import asyncio
import copy
import json
from collections import defaultdict
from dataclasses import dataclass

import pydantic
import pytest

import hoptrace
from support.agents import act, started, think
from support.stores import counts, handoffs, spans


@dataclass(frozen=True, slots=True)
class Frozen:
    to: str
    type: str
    task_id: str
    reply_to: str
    schema_version: int


Model = pydantic.create_model(
    "Model", **{name: (message_type, ...) for name, message_type in Frozen.__annotations__.items()}
)


class Mailboxes:
    def __init__(self, transport=lambda message: message):
        self.boxes, self.transport = defaultdict(list), transport

    def send(self, message):
        to = message["to"] if isinstance(message, dict) else message.to
        self.boxes[to].append(self.transport(message))
        return "accepted"

    def receive(self, name):
        return self.boxes.pop(name, [])


@pytest.mark.parametrize("message_type", [dict, Frozen, Model])
@pytest.mark.parametrize("transport", [lambda message: message, copy.deepcopy])
def test_the_receiver_gets_the_message_unchanged(traced, message_type, transport):
    bus = hoptrace.Bus(Mailboxes(transport))
    fields = {"to": "b", "type": "task", "task_id": "t1", "reply_to": "m0", "schema_version": 2}
    message = message_type(**fields)
    assert act("a", lambda: bus.send(message)) == "accepted"
    assert act("b", lambda: bus.receive("b")) == [message] == [message_type(**fields)]
    assert (traced().runs().height, counts(traced())) == (1, {"a>b message": 1})
    attributes = spans(traced(), "send bus")[0]["attributes"]
    assert {name: attributes[f"hoptrace.message.{name}"] for name in fields} == fields | {
        "schema_version": "2"
    }


def test_equal_messages_of_different_runs_keep_their_runs(traced):
    bus = hoptrace.Bus(Mailboxes())
    worker = hoptrace.agent("b")(lambda message: think())
    for _ in range(2):
        act("a", lambda: bus.send({"to": "b"}))
    for message in bus.receive("b"):
        worker(message)
    assert traced().runs()["cost_usd"].to_list() == [0.002, 0.002]


def test_a_message_that_the_bus_builds_is_matched_to_its_send(traced):
    class Post(Mailboxes):
        def send(self, sender, recipient, content):
            super().send({"from": sender, "to": recipient, "content": content})

    bus = hoptrace.Bus(Post())
    act("a", lambda: bus.send("a", "b", content="Look into heat pumps."))
    act("b", lambda: bus.receive("b"))
    assert handoffs(traced())["a>b message"]["payload_bytes"] == 21


def test_between_processes_the_context_travels_in_a_field(traced):
    wire = Mailboxes(lambda message: json.loads(json.dumps(message)))
    sending_bus, receiving_bus = (hoptrace.Bus(wire, carry="metadata") for _ in range(2))
    message = {"to": "b", "metadata": {"urgent": True}}
    act("a", lambda: sending_bus.send(message))
    assert (
        act("b", lambda: receiving_bus.receive("b"))
        == [message]
        == [{"to": "b", "metadata": {"urgent": True}}]
    )
    assert counts(traced()) == {"a>b message": 1}


def test_a_failed_send_raises_the_original_error(traced):
    bus = hoptrace.Bus(Mailboxes(lambda message: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        act("a", lambda: bus.send({"to": "b"}))
    assert handoffs(traced())["a>b message"]["errors"] == 1


def test_an_async_mailbox_is_traced(traced):
    class Inbox:
        def __init__(self):
            self.queue = asyncio.Queue()

        async def send(self, to, message):
            await self.queue.put(message)

        async def receive(self, name):
            return await self.queue.get()

    bus = hoptrace.Bus(Inbox())

    @hoptrace.agent
    async def a():
        await bus.send("b", "hello")

    @hoptrace.agent
    async def b():
        assert await asyncio.wait_for(bus.receive("b"), 5) == "hello"
        think()

    async def main():
        await asyncio.gather(b(), a())

    asyncio.run(main())
    assert (traced().runs().height, handoffs(traced())["a>b message"]["cost_usd"]) == (1, 0.002)


@pytest.mark.parametrize("is_deferred", [False, True])
def test_each_subscriber_gets_a_handoff_until_it_unsubscribes(traced, is_deferred):
    class Events:
        def __init__(self):
            self.handlers, self.pending = [], []

        def subscribe(self, topic, handler):
            self.handlers.append(handler)

        def unsubscribe(self, topic, handler):
            self.handlers.remove(handler)

        def publish(self, topic, event):
            self.pending += [(handler, event) for handler in self.handlers]
            if not is_deferred:
                self.dispatch()

        def dispatch(self):
            while self.pending:
                handler, event = self.pending.pop(0)
                handler(event)

    bus = hoptrace.Bus(Events(), methods={"unsubscribe": None, "dispatch": None})
    handlers = [hoptrace.agent(name)(lambda event: think()) for name in "bc"]
    for handler in handlers:
        bus.subscribe("done", handler)
    act("a", lambda: bus.publish("done", {"n": 1}))
    bus.unsubscribe("done", handlers[1])
    act("a", lambda: bus.publish("done", {"n": 1}))
    started(bus.dispatch).join()
    assert counts(traced()) == {"a>b message": 2, "a>c message": 1}
    assert traced().runs()["cost_usd"].to_list() == [0.002, 0.004]


def test_special_methods_are_forwarded_and_the_bus_may_modify_messages(traced):
    class Numbered(Mailboxes):
        def send(self, message):
            message["number"] = len(self)
            super().send(message)

        def receive(self, name):
            yield from super().receive(name)

        def __len__(self):
            return len(self.boxes)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.boxes.clear()

    with hoptrace.Bus(Numbered()) as bus:
        assert not bus
        act("a", lambda: bus.send({"to": "b"}))
        assert (len(bus), act("b", lambda: list(bus.receive("b")))) == (
            1,
            [{"to": "b", "number": 0}],
        )
    assert counts(traced()) == {"a>b message": 1}


def test_a_field_added_only_to_carry_the_context_is_removed(traced):
    wire = Mailboxes(lambda message: json.loads(json.dumps(message)))
    act("a", lambda: hoptrace.Bus(wire, carry="metadata").send({"to": "b"}))
    assert act("b", lambda: hoptrace.Bus(wire, carry="metadata").receive("b")) == [{"to": "b"}]
    assert counts(traced()) == {"a>b message": 1}


class Post(Mailboxes):
    def deliver(self, message):
        self.send(message)

    def drain(self, name):
        return self.receive(name)

    def give_up(self, message, reason):
        pass


@pytest.mark.warns
def test_it_says_once_which_methods_it_does_not_trace(traced, caplog):
    for _ in range(2):
        hoptrace.Bus(Post(), methods={"give_up": None})
    [warning] = caplog.messages
    assert "methods of Post: deliver, drain." in warning
    with pytest.raises(ValueError, match="did you mean 'drain'"):
        hoptrace.Bus(Post(), methods={"drian": "receive"})


@pytest.mark.parametrize("is_by_method", [True, False])
def test_mapped_methods_are_traced_and_a_dead_letter_fails_the_run(traced, is_by_method):
    methods = {"deliver": "send", "drain": "receive", "give_up": "dead_letter"}
    bus = hoptrace.Bus(Post(), methods=methods)
    act("a", lambda: bus.deliver({"to": "b"}))
    with hoptrace.agent("b"):
        [message] = bus.drain("b")
        (bus.give_up if is_by_method else hoptrace.dead_letter)(message, "no such order")
    assert (counts(traced()), traced().runs()["status"].item()) == ({"a>b message": 1}, "error")
    assert "dead-lettered: no such order" in traced().postmortem().verdict


class Direct:
    def __init__(self):
        self.handlers = defaultdict(list)

    def subscribe(self, topic, handler):
        self.handlers[topic].append(handler)

    def publish(self, topic, event):
        for handler in self.handlers[topic]:
            handler(event)


def test_a_synchronous_bus_lists_the_cause_first(traced):
    bus = hoptrace.Bus(Direct())
    bus.subscribe("asked", hoptrace.agent("b")(lambda event: bus.publish("answered", event)))
    bus.subscribe("answered", hoptrace.agent("c")(lambda event: None))
    act("a", lambda: bus.publish("asked", {"n": 1}))
    assert traced().messages()["topic"].to_list() == ["asked", "answered"]


@pytest.mark.parametrize(("address", "real_name"), [("to", "writer"), ("topic", "drafts")])
def test_a_message_to_a_mistyped_name_is_reported_with_the_nearest(traced, address, real_name):
    def send(name):
        with hoptrace.run() as run, hoptrace.agent("planner"):
            message = hoptrace.send("Write it.", **{address: name})
            with message as headers:
                return run.id, headers

    with hoptrace.receive(send(real_name)[1]):
        act("writer", think)
    waiting, mistyped = send(real_name)[0], send(real_name + "s")[0]
    assert traced().postmortem(waiting).findings.is_empty()
    [(kind, summary)] = traced().postmortem(mistyped).findings.select("kind", "summary").rows()
    assert (kind, f"did you mean '{real_name}'?" in summary) == ("unread_message", True)
    assert traced().doctor()["check"].to_list() == ["unknown_recipients"]
