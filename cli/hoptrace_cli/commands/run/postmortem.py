"""The `postmortem` command."""

from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands.options import Store
from hoptrace_cli.commands.run.common import (
    RUN_ID_HELP,
    DocumentOutput,
    Full,
    connect_or_print_empty,
    print_report,
)
from hoptrace_cli.render.output.formats import DocumentFormat


def postmortem(
    run_id: Annotated[str | None, typer.Argument(metavar="[ID]", help=RUN_ID_HELP)] = None,
    from_span: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="SPAN", help="Treat this step as the symptom, and look for its cause."
        ),
    ] = None,
    full: Full = False,
    output: DocumentOutput = DocumentFormat.TABLE,
    file: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the report to this file.")
    ] = None,
    store: Store = None,
) -> None:
    """Explain one run: its root cause, cost and critical path.

    The CSV format contains only the critical path.

    Example: hoptrace postmortem 4bf92f --format html -o run.html
    """
    from hoptrace_cli.render.run.postmortem import print_postmortem

    with connect_or_print_empty(store, output, {}) as db:
        if output is DocumentFormat.HTML:
            html = _render_html(run_id, from_span, store)
            with _redirect_stdout_to(file):
                print(html)
            return
        report = db.postmortem(run_id, from_span=from_span)
        is_full = full or output is DocumentFormat.MARKDOWN
        with _redirect_stdout_to(file):
            print_report(
                output,
                report,
                report.critical_path,
                lambda document: print_postmortem(document, report, is_full),
            )


def _render_html(run_id: str | None, from_span: str | None, store: str | None) -> str:
    from hoptrace_collector.client.query import open_query, resolve_target
    from hoptrace_dashboards.export.postmortem_html import load_and_render

    with open_query(resolve_target(store)) as query:
        return load_and_render(query, run_id, from_span)


@contextmanager
def _redirect_stdout_to(path: Path | None) -> Iterator[None]:
    if path is None:
        yield
        return
    try:
        with path.open("w", encoding="utf-8") as file, redirect_stdout(file):
            yield
    except OSError as error:
        raise HoptraceError(
            f"cannot write {path} ({error.strerror}); choose another --output"
        ) from None
