"""Simulates one earlier run of the newsroom, sometimes with a fault.

The new version contains a planted regression. Its researcher pastes whole pages into its prompt,
and starts the prompt with the time, which defeats the cache. It also searches more often, and gets
lower `grounded` scores. Its writer uses a more expensive model. Now and then the pages do not fit
in the researcher's context window, and the run fails.

Two faults give a wrong answer and raise nothing: the analyst swaps the digits of a figure, or the
researcher reports sources after a search that found none.
"""

import json
from contextlib import suppress
from datetime import UTC, datetime
from random import Random

from hoptrace._protocol import semconv
from hoptrace_analysis.model.span import Kind, Span
from hoptrace_cli.demo.recorder import Payload, Recorder

OLD_VERSION, NEW_VERSION = "1.4", "1.5"
_DESKS = {
    "energy": ("heat pump sales", "grid battery prices", "solar panel imports", "gas storage"),
    "transport": ("electric bus orders", "night train bookings", "container freight rates"),
    "food": ("cocoa prices", "olive oil harvests", "fertiliser costs"),
}
_USER_WEIGHTS = {
    "morning-desk": 5,
    "weekly-digest": 3,
    "markets-desk": 3,
    "podcast": 1,
    "trial-17": 1,
}
_FAULT_WEIGHTS = {None: 84, "truncated": 4, "template": 3, "repeat": 4, "rate limit": 2, "queue": 3}
_TRENDS = ("rising for a third year", "flat since the spring", "falling fast", "recovering slowly")
_SOURCING_RULES = (
    "You check sources. Say only what two of them support. Prefer a regulator's figures to a trade "
    "body's, and a trade body's to a company's. Give the period that each figure covers, and say "
    "if it is provisional. Do not treat a forecast as a result, or a press release as a second "
    "source for the report that it announces. If the sources disagree, give both and say which is "
    "the more recent. Keep to the subject that you were given, and leave its meaning to the writer."
)
# For each agent: its system prompt, that prompt's tokens, and the tokens of a typical answer.
_ROLES = {
    "planner": ("You plan news briefs. Give each colleague one task.", 1800, 170),
    "researcher": (_SOURCING_RULES, 5200, 380),
    "analyst": ("You size trends. Answer in JSON, with growth and trend.", 900, 220),
    "writer": ("You write plain, short news briefs from the notes given.", 2600, 520),
    "editor": ("You edit briefs. Fix errors, and keep the writer's voice.", 1800, 310),
}
_CACHE_BLOCK = 1024
TRUE_GROWTH, SWAPPED_GROWTH = "13.8 percent", "31.8 percent"


class BadRequestError(Exception):
    """The simulated provider refused a request."""


class SimulatedRun:
    def __init__(
        self, random: Random, start_ns: int, version: str, fault: str | None = None
    ) -> None:
        self._random = random
        self._version = version
        self._is_new_version = version == NEW_VERSION
        self._desk = random.choice(list(_DESKS))
        self._topic = random.choice(_DESKS[self._desk])
        by_chance = random.choices(list(_FAULT_WEIGHTS), list(_FAULT_WEIGHTS.values()))[0]
        self._fault = fault or by_chance
        self._recorder = Recorder(random, start_ns)

    def spans(self, session_number: int, asks_follow_up: bool) -> list[Span]:
        """Simulate the run. A user's runs with the same `session_number` form a session."""
        user = self._random.choices(list(_USER_WEIGHTS), list(_USER_WEIGHTS.values()))[0]
        tags = {"simulated": "true", "version": self._version, "desk": self._desk}
        attributes = {
            semconv.OPERATION: "invoke_workflow",
            semconv.WORKFLOW_NAME: self._topic,
            semconv.USER: user,
            semconv.SESSION: f"{user}-{session_number}",
            **{semconv.TAG_PREFIX + name: value for name, value in tags.items()},
        }
        with suppress(json.JSONDecodeError, ConnectionError, BadRequestError):
            with self._recorder.span(f"invoke_workflow {self._topic}", attributes):
                research, draft = self._write_brief(asks_follow_up)
            self._review(research, draft)
        return self._recorder.spans

    def _write_brief(self, asks_follow_up: bool) -> tuple[Span, Span]:
        recorder = self._recorder
        for_researcher, for_analyst = self._plan()
        planned_ns = recorder.now_ns
        figures = self._analyse(for_analyst)
        analysed_ns, recorder.now_ns = recorder.now_ns, planned_ns
        recorder.wait(self._vary(14 if self._fault == "queue" else 0.8))
        try:
            research, sources = self._research(for_researcher)
        finally:
            recorder.now_ns = max(recorder.now_ns, analysed_ns)
        draft = self._write(sources, figures)
        self._edit(draft, asks_follow_up)
        return research, draft.span

    def _plan(self) -> tuple[Payload, Payload]:
        with self._recorder.agent("planner", "1", {"question": f"What is new in {self._topic}?"}):
            plan = "Find the sources, then size the trend."
            self._ask("planner", "gpt-4.1", f"Plan a brief on {self._topic}.", plan)
            subject = "{topic}" if self._fault == "template" else self._topic
            return (
                self._recorder.send(
                    "research", "researcher", {"task": f"Find sources on {subject}"}
                ),
                self._recorder.send(
                    "analysis", "analyst", {"task": f"Size the trend in {self._topic}"}
                ),
            )

    def _analyse(self, message: Payload) -> Payload:
        recorder, random = self._recorder, self._random
        with recorder.agent("analyst", "1", {"tasks": "<Queue>", "board": "<State>"}, "analysis"):
            task = recorder.receive(message)["task"]
            trend = random.choice(_TRENDS)
            sign = "minus " if "falling" in trend else ""
            growth = stated = f"{sign}{random.randint(2, 24)} percent"
            if self._fault == "swapped digits":
                growth, stated = sign + TRUE_GROWTH, sign + SWAPPED_GROWTH
            with recorder.tool("statistics", {"series": self._topic}, 0.0) as call:
                recorder.wait(self._vary(0.4))
                call.attributes[semconv.OUTPUT] = f"Year on year: {growth}"
            answer = json.dumps({"growth": stated, "trend": trend})
            answer = answer[:-9] if self._fault == "truncated" else answer
            self._ask("analyst", "gpt-4o", f"{task}. Year on year: {growth}.", answer)
            return recorder.write("figures", answer)

    def _research(self, message: Payload) -> tuple[Span, Payload]:
        recorder = self._recorder
        arguments = {"tasks": "<Queue>", "board": "<State>"}
        with recorder.agent(
            "researcher", "2" if self._is_new_version else "1", arguments, "research"
        ) as turn:
            subject = recorder.receive(message)["task"].removeprefix("Find sources on ")
            queries = [subject]
            if self._fault == "repeat":
                queries.append(subject)
            elif self._random.random() < (0.45 if self._is_new_version else 0.15):
                queries.append(f"{subject}, official figures")
            summary = f"Two independent sources agree on the direction of {self._topic}."
            if self._fault == "template":
                summary = "The sources are about page templates, and give no market figures."
            pages = "the whole of these pages" if self._is_new_version else "these excerpts"
            for query in queries:
                prompt = f"Summarise {pages}: {'; '.join(self._search(query)) or '[]'}."
                if self._fault == "overflow":
                    self._overflow("claude-sonnet-4-5")
                self._ask("researcher", "claude-sonnet-4-5", prompt, summary)
            return turn, recorder.write("sources", summary)

    def _overflow(self, model: str) -> None:
        tokens = self._random.randint(201_000, 260_000)
        message = f"prompt is too long: {tokens} tokens > 200000 maximum"
        body = {
            "type": "error",
            "error": {"type": "invalid_request_error", "message": message},
            "request_id": f"req_{self._random.randbytes(12).hex()}",
        }
        attributes = {semconv.OPERATION: "chat", semconv.REQUEST_MODEL: model}
        with self._recorder.span(f"chat {model}", attributes, Kind.CLIENT):
            self._recorder.wait(self._vary(0.6))
            raise BadRequestError(f"Error code: 400 - {body}")

    def _search(self, query: str) -> list[str]:
        rejections = self._random.choice((4, 6)) if self._fault == "rate limit" else 0
        for attempt in range(5):
            with (
                suppress(ConnectionError),
                self._recorder.tool("search", {"query": query}, 0.005) as call,
            ):
                self._recorder.wait(self._vary(0.7))
                if attempt < rejections:
                    raise ConnectionError("429 Too Many Requests")
                results = [f"Trade report on {query}", f"Regulator's figures on {query}"]
                results = [] if self._fault == "empty search" else results
                call.attributes[semconv.OUTPUT] = json.dumps(results)
                return results
            self._recorder.wait(2**attempt / 4)
        raise ConnectionError("429 Too Many Requests")

    def _write(self, sources: Payload, figures: Payload) -> Payload:
        recorder = self._recorder
        version, model = ("2", "gpt-4.1-mini") if self._is_new_version else ("1", "gpt-4o-mini")
        with recorder.agent("writer", version, {"board": "<State>"}) as turn:
            notes, figures_json = recorder.read(sources), recorder.read(figures)
            opening = f"The picture for {self._topic} has changed."
            self._ask("writer", model, f"Write an opening from: {notes}", opening)
            trend = json.loads(figures_json)
            draft = f"{opening} Growth was {trend['growth']}, {trend['trend']}."
            turn.attributes[semconv.OUTPUT] = draft
        return Payload(turn, "value", draft)

    def _edit(self, draft: Payload, asks_follow_up: bool) -> None:
        with self._recorder.agent("editor", "1", {"draft": draft.text}) as turn:
            turn.links.append(draft.link())
            self._ask("editor", "gpt-4.1", f"Check this draft: {draft.text}", draft.text)
            if asks_follow_up:
                task = f"Plan a follow-up on {self._topic} for next week"
                self._recorder.send("follow-ups", "planner", {"task": task})
            turn.attributes[semconv.OUTPUT] = draft.text

    def _review(self, research: Span, draft: Span) -> None:
        """Add scores. A judge scores two steps of every run, and readers score some whole runs."""
        recorder, random = self._recorder, self._random
        recorder.wait(self._vary(20))
        is_off_topic = self._fault == "template"
        if is_off_topic:
            recorder.score(
                "grounded", 0.1, "The sources have nothing to do with the topic.", research
            )
        else:
            recorder.score(
                "grounded",
                self._random_score(0.72 if self._is_new_version else 0.88),
                None,
                research,
            )
        recorder.score("clarity", self._random_score(0.82), None, draft)
        if is_off_topic:
            recorder.score("helpful", 0.0, "It cites no source.")
        elif random.random() < 0.6:
            recorder.score("helpful", self._random_score(0.85), None)
        elif self._fault == "swapped digits":
            recorder.score("helpful", 0.1, f'"{SWAPPED_GROWTH}" cannot be right.')

    def _ask(self, agent: str, model: str, question: str, answer: str) -> None:
        instructions, system_tokens, typical_output = _ROLES[agent]
        is_bloated = agent == "researcher" and self._is_new_version
        if is_bloated:
            now = datetime.fromtimestamp(self._recorder.now_ns // 10**9, UTC)
            instructions = f"It is {now:%H:%M:%S} UTC. {instructions}"
        input_tokens = system_tokens + round(self._vary(2600 if is_bloated else 450))
        is_cached = self._random.random() < 0.9 and not is_bloated
        cached_tokens = system_tokens // _CACHE_BLOCK * _CACHE_BLOCK if is_cached else 0
        output_tokens = round(self._vary(typical_output))
        seconds = self._vary(0.4 + output_tokens / 160 + (input_tokens - cached_tokens) / 5000)
        prompt = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": question},
        ]
        self._recorder.chat(
            model, prompt, answer, (input_tokens, cached_tokens, output_tokens), seconds
        )

    def _vary(self, typical: float) -> float:
        return typical * self._random.lognormvariate(0, 0.25)

    def _random_score(self, typical: float) -> float:
        return round(min(max(self._random.gauss(typical, 0.08), 0.5), 1), 2)
