"""The entry point: registers the commands, and turns errors into one line and an exit status."""

import gc
import logging
import os
import sys
from typing import Annotated

import typer

from hoptrace_analysis import no_pandas
from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands import check, compare, demo, mcp, serve, trends, ui
from hoptrace_cli.commands.run import diff, messages, postmortem, show, state, why
from hoptrace_cli.commands.store import attribute, delete, export, import_, prune, score
from hoptrace_cli.commands.summary import (
    agents,
    cost,
    doctor,
    handoffs,
    problems,
    runs,
    scores,
    sql,
    whatif,
)
from hoptrace_cli.render.output.stderr import note

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
# `--help` lists the commands in this order.
app.command()(demo.demo)
app.command()(runs.runs)
app.command()(agents.agents)
app.command()(handoffs.handoffs)
app.command()(cost.cost)
app.command()(problems.problems)
app.command()(postmortem.postmortem)
app.command(context_settings={"ignore_unknown_options": True})(why.why)  # As in `why -3.5%`.
app.command()(show.show)
app.command()(messages.messages)
app.command()(state.state)
app.command()(diff.diff)
app.command()(doctor.doctor)
app.command()(sql.sql)
app.command("import")(import_.import_)
app.command()(serve.serve)
app.command()(ui.ui)
app.command()(mcp.mcp)
app.command()(compare.compare)
app.command()(trends.trends)
# Without this setting, a negative score would be parsed as an option.
app.command(context_settings={"ignore_unknown_options": True})(score.score)
app.command()(scores.scores)
app.command()(whatif.whatif)
app.command()(check.check)
app.command()(prune.prune)
app.command()(delete.delete)
app.command()(export.export)
app.command()(attribute.attribute)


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


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage().removeprefix("hoptrace: "))
        if record.exc_info:
            print(logging.Formatter().formatException(record.exc_info), file=sys.stderr)


def main() -> None:
    # Most of a command's time goes to imports, which make many objects and no garbage.
    gc.set_threshold(50_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads would only spin.
    logging.getLogger("hoptrace").addHandler(_StderrHandler())
    if "attribute" not in sys.argv:  # Spark may need pandas.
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
    gc.freeze()  # Skip collecting a large run's object graph at exit.
    sys.exit(status)
