"""Every prompt, answer, argument, result and error of every recording is readable in `show`."""

import re

import pytest

from hoptrace_analysis.model import Role
from hoptrace_analysis.reports.run.inspection import inspect_step
from hoptrace_analysis.reports.run.load_run import load_run
from hoptrace_cli.render.output.document import TerminalDocument
from hoptrace_cli.render.run.show import print_step
from support import stores, transcripts
from support.processes import RECORDINGS
from support.recorded_content import texts_in

# The others take a second each.
QUICK = ("autogen_swarm_openlit", "langgraph_traceloop", "openai_agents_openinference")
FRAMEWORKS = sorted(folder.name for folder in RECORDINGS.iterdir() if folder.is_dir())
CASES = [
    pytest.param(case, marks=() if case in QUICK else pytest.mark.slow)
    for case in (*FRAMEWORKS, *transcripts.CASES)
]
UNDECODED = re.compile(
    r"""\\u[0-9a-f]{4}|\\n|["']role["']:|"lc":|\blc: 1|\b(?!Field)[A-Z]\w+\(\w+="""
)  # DSPy's signatures, with their `Field(...)`, are not Python.


def squeezed(text):
    return "".join(text.split())


def shown(query, run_id, capsys):
    """What `show --full` prints for each step. The run is loaded once, which saves minutes."""
    loaded = load_run(query, run_id)
    for step in loaded.run.steps:
        print_step(TerminalDocument(), inspect_step(query, loaded, step), is_full=True)
        yield step, capsys.readouterr().out.replace("  │ ", "")


@pytest.mark.parametrize("case", CASES)
def test_all_that_the_spans_hold_is_shown_and_readable(tmp_path, store, capsys, case):
    is_framework = case in FRAMEWORKS
    path = RECORDINGS / case if is_framework else transcripts.unpack(case, tmp_path / "home")
    spans, _ = transcripts.spans_in(path / "traces.otlp.jsonl" if is_framework else path)
    expected = {span.span_id: list(texts_in(span)) for span in spans}
    db = stores.fill(store, spans)
    outputs = {}
    for run_id in db.runs()["run_id"]:
        with db._open_query() as query:
            outputs |= dict(shown(query, run_id, capsys))

    everything = squeezed("".join(set(outputs.values())))
    recorded = [pair for texts in expected.values() for pair in texts]
    assert [pair for pair in recorded if squeezed(pair[1]) not in everything] == []
    words = squeezed("".join(text for _, text in recorded))
    for step, output in outputs.items():
        # A prompt may itself quote code, with escapes that the model saw.
        around = (output[m.start() - 3 : m.end() + 6] for m in UNDECODED.finditer(output))
        assert [text for text in around if squeezed(text) not in words] == [], step.span.name
        if step.role in (Role.MODEL, Role.TOOL):
            own = expected[step.span.span_id]
            assert [pair for pair in own if squeezed(pair[1]) not in squeezed(output)] == []
