"""Shared state in one process: a dict, your own blackboard class, and a vector memory."""

import hoptrace


class Notes:
    def __init__(self):
        self.sections = {}

    def write(self, key, value):
        self.sections[key] = value

    def append(self, key, item):
        self.sections.setdefault(key, []).append(item)

    def read(self, key):
        return self.sections[key]


board = hoptrace.State({"facts": []}, name="board")
notes = hoptrace.Blackboard(Notes(), name="notes")
memory = hoptrace.Memory("memory")


@hoptrace.agent
def researcher():
    board["facts"].append("Sales rose 11 percent.")


@hoptrace.agent
def analyst():
    notes.append("risks", "Subsidies may end.")


@hoptrace.agent
def archivist():
    memory.wrote("doc-7", "Last year's brief.")  # Call this after adding to your vector store.


@hoptrace.agent
def writer():
    memory.searched("heat pumps", ["doc-7"])  # Pass the ids that your vector search returned.
    print(board["facts"], notes.read("risks"))


with hoptrace.run("brief"):
    researcher()
    analyst()
    archivist()
    writer()
