"""The commands that look into a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hoptrace_analysis.errors import HoptraceError, NoRunsError
from hoptrace_cli.commands.options import Format, RunId, Since, Store, Until
from hoptrace_cli.render.hints import note_no_runs
from hoptrace_cli.render.text import note

if TYPE_CHECKING:
    import polars as pl

    from hoptrace_analysis.reports.run.postmortem import Postmortem
    from hoptrace_cli.render.pages import Page
    from hoptrace_collector import Client

_LATEST = "Any unique prefix. Default: the latest run."


class Document(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    HTML = "html"


As = Annotated[
    Document, typer.Option("--format", help="How to print it. HTML is for post-mortems.")
]
Full = Annotated[bool, typer.Option("--full", help="Leave nothing out to save room.")]


def postmortem(
    run_id: Annotated[str | None, typer.Argument(metavar="[ID]", help=_LATEST)] = None,
    from_span: Annotated[
        str | None, typer.Option("--from", metavar="SPAN", help="Take this step for the symptom.")
    ] = None,
    full: Full = False,
    output: As = Document.TABLE,
    file: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write it to this file.")
    ] = None,
    store: Store = None,
) -> None:
    """Explain one run: who is at fault, and what it cost.

    As CSV, it is the critical path. Example: hoptrace postmortem 4bf92f --format html -o run.html
    """
    from hoptrace_cli.render.postmortem import show as present

    with _or_empty(store, output, {}) as db:
        report = db.postmortem(run_id, from_span=from_span)
        with _written_to(file):
            if output is Document.HTML:
                print(_as_html(report, store))
            else:
                is_full = full or output is Document.MARKDOWN
                _print(
                    output,
                    report,
                    report.critical_path,
                    lambda page: present(page, report, is_full),
                )


def show(
    span: Annotated[str, typer.Argument(metavar="SPAN", help="A span's id, or a unique prefix.")],
    full: Full = False,
    output: As = Document.TABLE,
    store: Store = None,
) -> None:
    """Show all that a step saw, and who used its output.

    Example: hoptrace show 7c57a1d2
    """
    from hoptrace_cli.render import details
    from hoptrace_collector import connect

    step = connect(store).show(span)
    _print(output, step, step.saw, lambda page: details.inspection(page, step, full))


def messages(
    run: RunId = None,
    task: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this task, in any run.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only to or from this agent.")
    ] = None,
    since: Since = None,
    until: Until = None,
    output: As = Document.TABLE,
    store: Store = None,
) -> None:
    """Read the messages in order, with replies threaded.

    Example: hoptrace messages --task brief-1
    """
    from hoptrace_cli.render import details
    from hoptrace_collector import connect

    found = connect(store).messages(run, task=task, agent=agent, since=since, until=until)
    _print(output, None, found, lambda page: details.conversation(page, found))
    if found.is_empty():
        note("no messages match; they are traced by hoptrace.Queue, Bus and send")


def state(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN]", help=_LATEST)] = None,
    key: Annotated[str | None, typer.Argument(metavar="[KEY]", help="Default: every key.")] = None,
    full: Full = False,
    output: As = Document.TABLE,
    store: Store = None,
) -> None:
    """Show each key's versions, writers and readers.

    Example: hoptrace state 4bf92f findings
    """
    from hoptrace_cli.render import details

    with _or_empty(store, output, []) as db:
        writes = db.state(run_id, key)
        _print(output, None, writes, lambda page: details.history(page, writes, full))
        if writes.is_empty():
            note("this run has no traced state; wrap it in hoptrace.State or hoptrace.Blackboard")


def diff(
    a: Annotated[str, typer.Argument(metavar="A", help="A run's id, or a unique prefix.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The run to compare with it.")],
    full: Full = False,
    output: As = Document.TABLE,
    store: Store = None,
) -> None:
    """Show where two runs part, and what that changed.

    Example: hoptrace diff 4bf92f 9c01aa
    """
    from hoptrace_cli.render import details
    from hoptrace_collector import connect

    found = connect(store).diff(a, b)
    _print(output, found, found.steps, lambda page: details.difference(page, found, full))


def _print(
    output: Document, record: Any, rows: "pl.DataFrame", present: Callable[["Page"], None]
) -> None:
    from hoptrace_cli.render import data, pages

    if output is Document.HTML:
        raise HoptraceError("only a post-mortem can be HTML; use --format markdown")
    if output is Document.JSON and record is not None:
        data.write_json(record.to_dict())
    elif output in (Document.JSON, Document.CSV):
        data.write_rows(rows, Format(output.value))
    else:
        present(pages.Markdown() if output is Document.MARKDOWN else pages.Terminal())


def _as_html(report: "Postmortem", store: str | None) -> str:
    """With the colours that the store's agents have in the dashboards."""
    from hoptrace_analysis.reports.summary.agent_details import agents_by_first_seen
    from hoptrace_collector.client.query import locate, open_query
    from hoptrace_dashboards.export.postmortem_html import render
    from hoptrace_dashboards.palette import Palette

    with open_query(locate(store)) as query:
        return render(report, Palette(agents_by_first_seen(query)))


@contextmanager
def _or_empty(store: str | None, output: Document, nothing: object) -> Iterator["Client"]:
    from hoptrace_cli.render import data
    from hoptrace_collector.client.api import connect
    from hoptrace_collector.client.query import locate

    try:
        yield connect(store)
    except NoRunsError:
        if output is Document.JSON:
            data.write_json(nothing)
        note_no_runs(locate(store), is_narrowed=False)


@contextmanager
def _written_to(path: Path | None) -> Iterator[None]:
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
