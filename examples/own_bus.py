"""Your own mailbox class and event bus, each traced by one line."""

from collections import defaultdict
from dataclasses import dataclass, replace

import hoptrace


@dataclass
class Message:
    to: str
    content: str
    type: str = "task"
    task_id: str = "brief-1"
    schema_version: int = 2


class Mailboxes:
    def __init__(self, names):
        self.boxes = {name: [] for name in names}

    def send(self, message):
        self.boxes[message.to].append(message)

    def broadcast(self, message):
        for name in self.boxes:
            self.send(replace(message, to=name))

    def receive(self, name):
        messages, self.boxes[name] = self.boxes[name], []
        return messages


class Events:
    def __init__(self):
        self.handlers = defaultdict(list)

    def subscribe(self, topic, handler):
        self.handlers[topic].append(handler)

    def publish(self, topic, event):
        for handler in self.handlers[topic]:
            handler(event)


mail = hoptrace.Bus(Mailboxes(["researcher", "analyst"]))
events = hoptrace.Bus(Events())


@hoptrace.agent
def planner():
    mail.broadcast(Message("*", "Look into heat pumps."))
    mail.send(Message("analyst", "Mind the subsidies."))


@hoptrace.agent
def researcher():
    for message in mail.receive("researcher"):
        events.publish("task.done", {"task_id": message.task_id})


@hoptrace.agent
def analyst():
    print([message.content for message in mail.receive("analyst")])


@hoptrace.agent
def archivist(event):
    print("archived", event)


events.subscribe("task.done", archivist)
planner()
researcher()
analyst()
