"""One past run of the newsroom, with its share of mishaps.

The later version is the planted regression. Its researcher pastes whole pages into its prompt, and
puts the time at the top, which spoils the cache. It searches again more often, and is less
grounded for it. Its writer has moved to a dearer model.
"""

import json
from contextlib import suppress
from random import Random

from hoptrace._protocol import semconv
from hoptrace_analysis.model.span import Span
from hoptrace_cli.demo.recorder import Parcel, Recorder

EARLIER, LATER = "1.4", "1.5"
_DESKS = {
    "energy": ("heat pump sales", "grid battery prices", "solar panel imports", "gas storage"),
    "transport": ("electric bus orders", "night train bookings", "container freight rates"),
    "food": ("cocoa prices", "olive oil harvests", "fertiliser costs"),
}
_USERS = {"morning-desk": 5, "weekly-digest": 3, "markets-desk": 3, "podcast": 1, "trial-17": 1}
_MISHAPS = {None: 84, "cut off": 4, "template": 3, "repeat": 4, "rate limit": 2, "queue": 3}
_TRENDS = ("rising for a third year", "flat since the spring", "falling fast", "recovering slowly")
# Each agent's instructions, their tokens, and those of its usual answer.
_ROLES = {
    "planner": ("You plan news briefs. Give each colleague one task.", 1800, 170),
    "researcher": ("You check sources. Say only what two of them support.", 5200, 380),
    "analyst": ("You size trends. Answer in JSON, with growth and trend.", 900, 220),
    "writer": ("You write plain, short news briefs from the notes given.", 2600, 520),
    "editor": ("You edit briefs. Fix errors, and keep the writer's voice.", 1800, 310),
}
_CACHE_BLOCK = 1024


class Brief:
    def __init__(self, random: Random, start_ns: int, version: str) -> None:
        self._random = random
        self._version = version
        self._is_later = version == LATER
        self._desk = random.choice(list(_DESKS))
        self._topic = random.choice(_DESKS[self._desk])
        self._mishap = random.choices(list(_MISHAPS), list(_MISHAPS.values()))[0]
        self._tape = Recorder(random, start_ns)

    def spans(self, sitting: int, asks_follow_up: bool) -> list[Span]:
        """A user's runs of one `sitting` are a session."""
        user = self._random.choices(list(_USERS), list(_USERS.values()))[0]
        tags = {"simulated": "true", "version": self._version, "desk": self._desk}
        attributes = {
            semconv.OPERATION: "invoke_workflow",
            semconv.WORKFLOW_NAME: self._topic,
            semconv.USER: user,
            semconv.SESSION: f"{user}-{sitting}",
            **{semconv.TAG_PREFIX + name: value for name, value in tags.items()},
        }
        with suppress(json.JSONDecodeError, ConnectionError):
            with self._tape.span(f"invoke_workflow {self._topic}", attributes):
                research, draft = self._write_brief(asks_follow_up)
            self._review(research, draft)
        return self._tape.spans

    def _write_brief(self, asks_follow_up: bool) -> tuple[Span, Span]:
        tape = self._tape
        for_researcher, for_analyst = self._plan()
        planned_ns = tape.now_ns
        figures = self._analyse(for_analyst)
        analysed_ns, tape.now_ns = tape.now_ns, planned_ns
        tape.wait(self._about(14 if self._mishap == "queue" else 0.8))
        try:
            research, sources = self._research(for_researcher)
        finally:
            tape.now_ns = max(tape.now_ns, analysed_ns)
        draft = self._write(sources, figures)
        self._edit(draft, asks_follow_up)
        return research, draft.span

    def _plan(self) -> tuple[Parcel, Parcel]:
        with self._tape.agent("planner", "1", {"topic": self._topic}):
            plan = "Find the sources, then size the trend."
            self._ask("planner", "gpt-4.1", f"Plan a brief on {self._topic}.", plan)
            subject = "{topic}" if self._mishap == "template" else self._topic
            return (
                self._tape.send("research", "researcher", {"task": f"Find sources on {subject}"}),
                self._tape.send(
                    "analysis", "analyst", {"task": f"Size the trend in {self._topic}"}
                ),
            )

    def _analyse(self, message: Parcel) -> Parcel:
        tape, random = self._tape, self._random
        with tape.agent("analyst", "1", {"tasks": "<Queue>", "board": "<State>"}, "analysis"):
            task = tape.receive(message)["task"]
            trend = random.choice(_TRENDS)
            growth = f"{'minus ' if 'falling' in trend else ''}{random.randint(2, 24)} percent"
            with tape.tool("statistics", {"series": self._topic}, 0.0) as call:
                tape.wait(self._about(0.4))
                call.attributes[semconv.OUTPUT] = f"Year on year: {growth}"
            answer = json.dumps({"growth": growth, "trend": trend})
            answer = answer[:-9] if self._mishap == "cut off" else answer
            self._ask("analyst", "gpt-4o", f"{task}. Year on year: {growth}.", answer)
            return tape.write("figures", answer)

    def _research(self, message: Parcel) -> tuple[Span, Parcel]:
        tape = self._tape
        given = {"tasks": "<Queue>", "board": "<State>"}
        with tape.agent("researcher", "2" if self._is_later else "1", given, "research") as turn:
            subject = tape.receive(message)["task"].removeprefix("Find sources on ")
            queries = [subject]
            if self._mishap == "repeat":
                queries.append(subject)
            elif self._random.random() < (0.45 if self._is_later else 0.15):
                queries.append(f"{subject}, official figures")
            summary = f"Two independent sources agree on the direction of {self._topic}."
            if self._mishap == "template":
                summary = "The sources are about page templates, and give no market figures."
            pages = "the whole of these pages" if self._is_later else "these excerpts"
            for query in queries:
                prompt = f"Summarise {pages}: {'; '.join(self._search(query))}."
                self._ask("researcher", "claude-sonnet-4-5", prompt, summary)
            return turn, tape.write("sources", summary)

    def _search(self, query: str) -> list[str]:
        refusals = self._random.choice((4, 6)) if self._mishap == "rate limit" else 0
        for attempt in range(5):
            with (
                suppress(ConnectionError),
                self._tape.tool("search", {"query": query}, 0.005) as call,
            ):
                self._tape.wait(self._about(0.7))
                if attempt < refusals:
                    raise ConnectionError("429 Too Many Requests")
                found = [f"Trade report on {query}", f"Regulator's figures on {query}"]
                call.attributes[semconv.OUTPUT] = json.dumps(found)
                return found
            self._tape.wait(2**attempt / 4)
        raise ConnectionError("429 Too Many Requests")

    def _write(self, sources: Parcel, figures: Parcel) -> Parcel:
        tape = self._tape
        version, model = ("2", "gpt-4.1-mini") if self._is_later else ("1", "gpt-4o-mini")
        with tape.agent("writer", version, {"board": "<State>"}) as turn:
            notes, sized = tape.read(sources), tape.read(figures)
            opening = f"The picture for {self._topic} has changed."
            self._ask("writer", model, f"Write an opening from: {notes}", opening)
            trend = json.loads(sized)
            draft = f"{opening} Growth was {trend['growth']}, {trend['trend']}."
            turn.attributes[semconv.OUTPUT] = draft
        return Parcel(turn, "value", draft)

    def _edit(self, draft: Parcel, asks_follow_up: bool) -> None:
        with self._tape.agent("editor", "1", {"draft": draft.text}) as turn:
            turn.links.append(draft.link())
            self._ask("editor", "gpt-4.1", f"Check this draft: {draft.text}", draft.text)
            if asks_follow_up:
                task = f"Plan a follow-up on {self._topic} for next week"
                self._tape.send("follow-ups", "planner", {"task": task})
            turn.attributes[semconv.OUTPUT] = draft.text

    def _review(self, research: Span, draft: Span) -> None:
        """A judge scores two steps of each brief, and some readers the whole."""
        tape, random = self._tape, self._random
        tape.wait(self._about(20))
        is_off_topic = self._mishap == "template"
        if is_off_topic:
            tape.score("grounded", 0.1, "The sources have nothing to do with the topic.", research)
        else:
            tape.score("grounded", self._mark(0.72 if self._is_later else 0.88), None, research)
        tape.score("clarity", self._mark(0.82), None, draft)
        if is_off_topic:
            tape.score("helpful", 0.0, "It cites no source.")
        elif random.random() < 0.6:
            tape.score("helpful", self._mark(0.85), None)

    def _ask(self, agent: str, model: str, question: str, answer: str) -> None:
        instructions, standing, usual = _ROLES[agent]
        is_bloated = agent == "researcher" and self._is_later
        if is_bloated:
            minute = self._tape.now_ns // (60 * 10**9)
            instructions = f"It is {minute // 60 % 24:02}:{minute % 60:02} UTC. {instructions}"
        given = standing + round(self._about(2600 if is_bloated else 450))
        is_cached = self._random.random() < (0.35 if is_bloated else 0.9)
        cached = standing // _CACHE_BLOCK * _CACHE_BLOCK if is_cached else 0
        made = round(self._about(usual))
        seconds = self._about(0.4 + made / 160 + (given - cached) / 5000)
        prompt = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": question},
        ]
        self._tape.chat(model, prompt, answer, (given, cached, made), seconds)

    def _about(self, usual: float) -> float:
        return usual * self._random.lognormvariate(0, 0.25)

    def _mark(self, usual: float) -> float:
        return round(min(max(self._random.gauss(usual, 0.08), 0.5), 1), 2)
