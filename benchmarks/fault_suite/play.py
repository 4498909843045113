"""Executes one plan. Everything runs on one thread, so that the seed determines the order."""

import contextvars
import itertools
import random
from contextlib import suppress

import hoptrace
from fault_suite import notes
from fault_suite.faults import FAULTS
from fault_suite.noise import NOISE
from fault_suite.teams import TEAMS


class WrongFigureError(ValueError):
    """The symptom: the figure does not match the ledger."""


class Play:
    """The state of one run, and the actions from which teams, faults and noise are scripted."""

    def __init__(self, plan):
        self.plan = plan
        self.rng = random.Random(plan.seed)
        self.topic = self.rng.choice(notes.TOPICS)
        self.units = self.rng.randrange(50_000, 99_000)
        self.request = {"topic": self.topic, "summary": "Write a brief.", "units": self.units}
        self.board = hoptrace.State({}, name="board")
        self.next_number = itertools.count(1).__next__
        self.reads_from_board = False
        self.first_failed_agent = None
        self._is_correct = False

    def run(self):
        with suppress(WrongFigureError), hoptrace.run(self.plan.team) as run:
            self.run_id = run.id
            self._context = contextvars.copy_context()
            TEAMS[self.plan.team](self)
            if self.plan.symptom == "score":
                lowest = 0.8 if self._is_correct else 0.0
                hoptrace.score("accuracy", round(self.rng.uniform(lowest, lowest + 0.2), 2))
        # The symptom follows from the notes, not from the plan, so this checks the suite itself.
        assert self._is_correct == (self.plan.fault is None), self.plan
        return self

    def work(self, index, note):
        """Do the work of the agent at this index of the route, and return its note."""
        plan, role = self.plan, self.plan.route[index]
        self._prompt = f"You are the {role}. Carry on from: {notes.to_text(note)}"
        units = notes.read_units(note) or self.guess_units()
        if self.reads_from_board:
            units, self.reads_from_board = self.board["figures"]["units"], False
        if self.rng.random() < 0.35:
            self.rng.choice(NOISE)(self, role)
        if index == plan.culprit_index:
            return FAULTS[plan.fault](self, role, units)
        if index == len(plan.route) - 1:
            return self._finish(role, units)
        return self.call_model(role, self.write_note(role, units))

    def _finish(self, role, units):
        self._is_correct = units == self.units
        error = None
        if self.plan.symptom == "exception" and not self._is_correct:
            error = WrongFigureError(f"{units} units does not match the ledger")
        failure_point = self.rng.choice(("before the model", "after the model", "in a tool"))
        if error and failure_point == "before the model":
            raise self.record_error(role, error)
        note = self.call_model(role, self.write_note(role, units))
        if failure_point == "in a tool":
            self.call_tool(role, "file_report", notes.to_text(note), error)
        elif error:
            raise self.record_error(role, error)
        return note

    def write_note(self, role, units):
        return notes.write(self.rng, role, self.topic, units)

    def guess_units(self):
        return self.rng.randrange(1_000, 40_000)

    def record_error(self, role, error):
        self.first_failed_agent = self.first_failed_agent or role
        return error

    def make_agent(self, role, body, **contracts):
        return hoptrace.agent(role, **contracts)(body)

    def make_team_member(self, index, body, returns=True):
        """Make the agent at this index of the route, with contracts if the plan has them."""
        route, contracts = self.plan.route, {}
        if self.plan.has_contracts and index and notes.FORMAT_BY_ROLE[route[index - 1]] == "dict":
            contracts["accepts"] = notes.Note
        if self.plan.has_contracts and returns and notes.FORMAT_BY_ROLE[route[index]] == "dict":
            contracts["returns"] = notes.Note
        return self.make_agent(route[index], body, **contracts)

    def call_model(self, role, answer, prompt=None, is_truncated=False, error=None):
        prompt = prompt or self._prompt
        with hoptrace.llm("gpt-4o-mini", prompt=prompt) as call:
            if error:
                raise self.record_error(role, error)
            text = notes.to_text(answer)
            choice = {
                "message": {"content": text},
                "finish_reason": "length" if is_truncated else "stop",
            }
            usage = {"prompt_tokens": 400 + len(prompt) // 4, "completion_tokens": len(text) // 4}
            call.record({"choices": [choice], "usage": usage})
        return answer

    def call_tool(self, role, name, query, error=None):
        @hoptrace.tool(name)
        def call(query):
            if error:
                raise self.record_error(role, error)
            return f"Done, with receipt {self.next_number()}."

        return call(query)

    def run_outside_agents(self, action):
        """Call `action` inside the run but outside any agent's turn, as another thread would."""
        return self._context.copy().run(action)

    def run_other_agent(self, role, body):
        self.run_outside_agents(self.make_agent(role, body))

    def revise_figures(self, units):
        self.board["figures"] = self.board.get("figures", {}) | {"units": units}

    def send_message(self, role, payload, body):
        with hoptrace.send(payload, to=role) as headers:
            pass

        def turn():
            with hoptrace.receive(headers):
                return body(payload)

        return self.run_outside_agents(self.make_agent(role, turn))

    def consult(self, role, request, answer):
        """Ask another agent a question: by message in a mesh team, and otherwise by a call."""

        def respond(request):
            return self.call_model(role, answer, f"You are the {role}. {notes.to_text(request)}")

        def reply(request):
            with hoptrace.send(respond(request), topic=f"{role}.replies") as headers:
                return headers.copy()

        if self.plan.team != "mesh":
            self.make_agent(role, respond)(request)
            return
        replies = []
        self.send_message(role, request, lambda request: replies.append(reply(request)))
        with hoptrace.receive(replies[0]):
            pass
