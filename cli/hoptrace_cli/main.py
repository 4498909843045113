"""The entry point. Commands import what they need when they run, so that `--help` is quick."""

import gc
import logging
import sys
from typing import Annotated

import typer

from hoptrace_analysis import no_pandas
from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands import (
    cost,
    demo,
    doctor,
    importing,
    investigate,
    lake,
    reports,
    retention,
    serve,
    trends,
    ui,
)
from hoptrace_cli.render.text import note

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(demo.demo)
app.command()(reports.runs)
app.command()(reports.agents)
app.command()(reports.handoffs)
app.command()(cost.cost)
app.command()(investigate.postmortem)
app.command()(investigate.show)
app.command()(investigate.messages)
app.command()(investigate.state)
app.command()(investigate.diff)
app.command()(doctor.doctor)
app.command()(reports.sql)
app.command("import")(importing.import_)
app.command()(serve.serve)
for group in (ui, trends, retention, lake):
    app.add_typer(group.app)


@app.callback(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
def hoptrace(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Cost, latency and post-mortems for multi-agent LLM systems. Start with `hoptrace demo`."""
    if version:
        from importlib import metadata

        print(f"hoptrace {metadata.version('hoptrace')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage().removeprefix("hoptrace: "))
        if record.exc_info:
            print(logging.Formatter().formatException(record.exc_info), file=sys.stderr)


def main() -> None:
    logging.getLogger("hoptrace").addHandler(_Notes())
    if "attribute" not in sys.argv:  # Spark is no code of ours.
        no_pandas.block_pandas_import()
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    try:
        status = app(prog_name="hoptrace", standalone_mode=False)
    except HoptraceError as error:
        note(str(error))
        status = 1
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "hoptrace"
        note(f"{error.format_message().rstrip('.')}; see `{command} --help`")
        status = 2
    gc.freeze()  # Or exit would stop to collect a large run's graph.
    sys.exit(status)
