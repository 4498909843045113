"""Options that several commands share."""

from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


Store = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        help="A store, a collector's URL or a lake. Default: HOPTRACE_STORE, else ./.hoptrace.",
    ),
]
Output = Annotated[Format, typer.Option("--format", help="How to print it.", case_sensitive=False)]
RunId = Annotated[
    str | None,
    typer.Option(metavar="ID", help="Only this run; any unique prefix of its id will do."),
]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="WHEN", help="Only runs that began since: 30m, 12h, 7d, or a date in UTC."
    ),
]
Until = Annotated[str | None, typer.Option(metavar="WHEN", help="Only runs that began before.")]
NoUi = Annotated[bool, typer.Option("--no-ui", help="Stay in the terminal: start no web pages.")]
Host = Annotated[
    str, typer.Option(help="The address to listen on. Any but loopback needs a token.")
]
Token = Annotated[
    str | None,
    typer.Option(envvar="HOPTRACE_TOKEN", help="Let in only those who have this token."),
]
NoAuth = Annotated[bool, typer.Option("--no-auth", help="Let in anyone who can reach --host.")]
AllowHost = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="With no token, answer to this Host name too. Repeatable."),
]
