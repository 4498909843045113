"""An environment for each framework, as their pins do not agree, and running a program in it."""

import json
import os
import re
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock

from support.model_server import model_server
from support.processes import REPOSITORY, new_environment, run

HERE = Path(__file__).parent
ENVIRONMENTS = REPOSITORY / ".venv-frameworks"
# Not OTEL_SDK_DISABLED, which would turn hoptrace off too. AutoGen sends nothing of its own.
NO_TELEMETRY = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
}
# OpenAI answers under a dated name, and AutoGen warns if it does not.
SNAPSHOTS = {"gpt-4.1": "gpt-4.1-2025-04-14", "gpt-4o-mini": "gpt-4o-mini-2024-07-18"}
# CrewAI logs this before every call. Any other line is a refused connection or someone's fault.
HARMLESS = "Using an approximate input token count"


def environment(framework):
    """The folder of its programs. It is rebuilt only when what it was built from changes."""
    folder = ENVIRONMENTS / framework
    requirements = HERE / "requirements" / f"{framework}.txt"
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    packaging = [project["project"], project["tool"]["hatch"]]
    recipe = json.dumps([sys.version, str(REPOSITORY), packaging, requirements.read_text()])
    ready = folder / ".ready"
    ENVIRONMENTS.mkdir(exist_ok=True)
    with FileLock(ENVIRONMENTS / f"{framework}.lock"):
        if not ready.exists() or ready.read_text() != recipe:
            # In one command, so that hoptrace and the framework have to be satisfied together.
            new_environment(folder, "-e", REPOSITORY, "-r", requirements)
            ready.write_text(recipe)
    return folder / "bin"


@pytest.fixture
def processes(tmp_path, store):
    """Runs a framework's programs, in the foreground or until the end of a `with` block."""
    return lambda framework, folder=HERE / "programs", **variables: Processes(
        environment(framework),
        tmp_path,
        NO_TELEMETRY
        | {"HOME": tmp_path, "HOPTRACE_STORE": store, "NO_PROXY": "127.0.0.1"}
        | {"PYTHONPATH": f"{HERE / 'offline'}:{folder}", **variables},
    )


@dataclass
class Processes:
    programs: Path
    folder: Path
    variables: dict

    def run(self, program, *arguments):
        return run([self.programs / program, *arguments], cwd=self.folder, **self.variables)

    @contextmanager
    def running(self, program, *arguments, **options):
        command = [str(part) for part in (self.programs / program, *arguments)]
        variables = os.environ | {name: str(value) for name, value in self.variables.items()}
        with subprocess.Popen(command, cwd=self.folder, env=variables, **options) as process:
            try:
                yield process
            finally:
                process.terminate()

    def serving(self, app, listener):
        """Serve an ASGI app on a socket that already listens, so that no client has to wait."""
        descriptor = listener.fileno()
        arguments = app, "--fd", descriptor, "--log-level", "warning"
        return self.running("uvicorn", *arguments, pass_fds=[descriptor])


@pytest.fixture
def live(tmp_path, store):
    """Runs a program against a model that gives each agent its `answers`, in order."""

    def run_it(framework, program, answers, *arguments):
        programs = environment(framework)
        left = {agent: list(each) for agent, each in answers.items()}

        def script(request):
            # The prompt says who is asking, so the ledger owes nothing to the spans.
            agent = re.search(r"You are (?:the )?(\w+)", request["messages"][0]["content"])[1]
            return left[agent].pop(0) | {"agent": agent, "model": SNAPSHOTS[request["model"]]}

        with model_server(script) as server:
            done = run(
                [programs / "python", program, *arguments],
                cwd=tmp_path,
                input="",
                HOME=tmp_path,  # CrewAI keeps files there, and settings that turn tracing on.
                XDG_DATA_HOME=tmp_path,
                PYTHONPATH=HERE / "offline",
                NO_PROXY="127.0.0.1",
                OPENAI_BASE_URL=f"{server.url}/v1",
                OPENAI_API_KEY="scripted",
                HOPTRACE_STORE=store,
                **NO_TELEMETRY,
            )
        assert [line for line in done.stderr.splitlines() if HARMLESS not in line] == []
        assert not any(left.values())

        def report(name):
            """From the command in that environment, with the versions that it was left with."""
            command = [programs / "hoptrace", name, "--store", store, "--format", "json"]
            return json.loads(run(command).stdout)

        return SimpleNamespace(output=done.stdout, ledger=server.ledger, report=report)

    return run_it
