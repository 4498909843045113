"""One run of a plan, on one thread so that a seed fixes the order of everything."""

import contextvars
import itertools
import random
from contextlib import suppress

import hoptrace
from fault_suite import notes
from fault_suite.faults import FAULTS
from fault_suite.noise import NOISE
from fault_suite.teams import TEAMS


class Rejected(ValueError):
    """The symptom: the figure does not match the ledger."""


class Play:
    def __init__(self, plan):
        self.plan = plan
        self.rng = random.Random(plan.seed)
        self.topic = self.rng.choice(notes.TOPICS)
        self.units = self.rng.randrange(50_000, 99_000)
        self.request = {"topic": self.topic, "summary": "Write a brief.", "units": self.units}
        self.board = hoptrace.State({}, name="board")
        self.serial = itertools.count(1).__next__
        self.consults_board = False
        self.first_error = None
        self._is_right = False

    def run(self):
        with suppress(Rejected), hoptrace.run(self.plan.team) as run:
            self.run_id = run.id
            self._context = contextvars.copy_context()
            TEAMS[self.plan.team](self)
            if self.plan.symptom == "score":
                low = 0.8 if self._is_right else 0.0
                hoptrace.score("accuracy", round(self.rng.uniform(low, low + 0.2), 2))
        # The symptom follows from the notes, not from the plan, so this checks the suite itself.
        assert self._is_right == (self.plan.fault is None), self.plan
        return self

    def work(self, at, note):
        plan, role = self.plan, self.plan.route[at]
        self._prompt = f"You are the {role}. Carry on from: {notes.text(note)}"
        units = notes.figure(note) or self.guess()
        if self.consults_board:
            units, self.consults_board = self.board["figures"]["units"], False
        if self.rng.random() < 0.35:
            self.rng.choice(NOISE)(self, role)
        if at == plan.at:
            return FAULTS[plan.fault](self, role, units)
        if at == len(plan.route) - 1:
            return self._finish(role, units)
        return self.ask(role, self.note(role, units))

    def _finish(self, role, units):
        self._is_right = units == self.units
        error = None
        if self.plan.symptom == "exception" and not self._is_right:
            error = Rejected(f"{units} units does not match the ledger")
        where = self.rng.choice(("before the model", "after the model", "in a tool"))
        if error and where == "before the model":
            raise self.failed(role, error)
        note = self.ask(role, self.note(role, units))
        if where == "in a tool":
            self.tool(role, "file_report", notes.text(note), error)
        elif error:
            raise self.failed(role, error)
        return note

    def note(self, role, units):
        return notes.write(self.rng, role, self.topic, units)

    def guess(self):
        return self.rng.randrange(1_000, 40_000)

    def failed(self, role, error):
        self.first_error = self.first_error or role
        return error

    def agent(self, role, body, **contracts):
        return hoptrace.agent(role, **contracts)(body)

    def member(self, at, body, returns=True):
        route, contracts = self.plan.route, {}
        if self.plan.typed and at and notes.FORMS[route[at - 1]] == "dict":
            contracts["accepts"] = notes.Note
        if self.plan.typed and returns and notes.FORMS[route[at]] == "dict":
            contracts["returns"] = notes.Note
        return self.agent(route[at], body, **contracts)

    def ask(self, role, answer, prompt=None, cut=False, error=None):
        prompt = prompt or self._prompt
        with hoptrace.llm("gpt-4o-mini", prompt=prompt) as call:
            if error:
                raise self.failed(role, error)
            text = notes.text(answer)
            choice = {"message": {"content": text}, "finish_reason": "length" if cut else "stop"}
            usage = {"prompt_tokens": 400 + len(prompt) // 4, "completion_tokens": len(text) // 4}
            call.record({"choices": [choice], "usage": usage})
        return answer

    def tool(self, role, name, query, error=None):
        @hoptrace.tool(name)
        def call(query):
            if error:
                raise self.failed(role, error)
            return f"Done, with receipt {self.serial()}."

        return call(query)

    def outside(self, action):
        """Do it in the run but in no agent's turn, as another thread would meanwhile."""
        return self._context.copy().run(action)

    def beside(self, role, body):
        self.outside(self.agent(role, body))

    def revise_figures(self, units):
        self.board["figures"] = self.board.get("figures", {}) | {"units": units}

    def tell(self, role, payload, body):
        with hoptrace.send(payload, to=role) as headers:
            pass

        def turn():
            with hoptrace.receive(headers):
                return body(payload)

        return self.outside(self.agent(role, turn))

    def consult(self, role, request, answer):
        """A question and its answer: by message in a mesh, and otherwise by a call."""

        def respond(request):
            return self.ask(role, answer, f"You are the {role}. {notes.text(request)}")

        def reply(request):
            with hoptrace.send(respond(request), topic=f"{role}.replies") as headers:
                return headers.copy()

        if self.plan.team != "mesh":
            self.agent(role, respond)(request)
            return
        replies = []
        self.tell(role, request, lambda request: replies.append(reply(request)))
        with hoptrace.receive(replies[0]):
            pass
