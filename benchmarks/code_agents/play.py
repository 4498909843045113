"""Checks scripts, plays them through smolagents, and saves each run's spans and labels."""

import argparse
import contextlib
import gzip
import json
import logging
import os
import sys
import tempfile
from pathlib import Path

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from code_agents.script import ScriptError, read_script
from code_agents.scripted import Misfit, Scripted


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="scripts, one on each line")
    parser.add_argument("-o", "--output", type=Path, help="the folder to save the runs in")
    parser.add_argument("-v", "--verbose", action="store_true", help="show each step's outcome")
    parser.add_argument("--trace", nargs="+", choices=("smolagents", "openai"))
    options = parser.parse_args()
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    logging.disable()
    tracer, exporter = _instrument(options.trace or ["smolagents"])
    faults = 0
    for path in options.files:
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
            exporter.clear()
            try:
                script = read_script(line)
                played = _play(script, tracer)
            except (ScriptError, Misfit) as error:
                faults += 1
                print(f"{path}:{number}: {error}")
            else:
                print(f"{path}:{number}: {script['id']} played")
                if options.output:
                    _save(options.output, script, played, exporter.get_finished_spans())
            if options.verbose:
                _show_steps(exporter.get_finished_spans())
    sys.exit(bool(faults))


def _instrument(libraries):
    from openinference.instrumentation.openai import OpenAIInstrumentor
    from openinference.instrumentation.smolagents import SmolagentsInstrumentor

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    for library in libraries:
        instrumentor = SmolagentsInstrumentor if library == "smolagents" else OpenAIInstrumentor
        instrumentor().instrument(tracer_provider=provider)
    return provider.get_tracer("application"), exporter


def _play(script, tracer):
    from code_agents.teams import run_team

    scripted = Scripted(script)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, text in script.get("files", {}).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text, "utf-8")
        run_team(script, scripted, tracer)
    scripted.check_finished()
    return scripted.played


def _save(folder, script, played, spans):
    # With two instrumentors, a call has a span from each.
    parents = {span.context.span_id: span.parent and span.parent.span_id for span in spans}
    models = {s.context.span_id for s in spans if "LLM" in s.attributes.values()}
    played = played | {parents[id_]: n for id_, n in played.items() if parents[id_] in models}
    labels = {
        "trace_id": f"{spans[0].context.trace_id:032x}",
        "healthy": script["healthy"],
        "calls": {
            f"{id_:016x}": {"number": n, "label": script["calls"][n - 1].get("label", "fine")}
            for id_, n in played.items()
        },
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{script['id']}.json").write_text(json.dumps(labels), "utf-8")
    request = encode_spans(spans).SerializeToString()
    (folder / f"{script['id']}.pb.gz").write_bytes(gzip.compress(request, mtime=0))


def _show_steps(spans):
    for span in spans:
        if span.name.startswith("Step "):
            errors = [event.attributes.get("exception.message") for event in span.events]
            outcome = f"FAILED {errors[0]}" if errors else span.attributes.get("output.value")
            print(f"    {span.name}: {' '.join(str(outcome).split())[:200]}")


if __name__ == "__main__":
    main()
