"""Options that several commands share."""

from typing import Annotated

import typer

from hoptrace_cli.render.output.formats import Format

Store = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        help="Store folder, collector URL or lake. Default: HOPTRACE_STORE, or ./.hoptrace.",
    ),
]
Output = Annotated[Format, typer.Option("--format", help="Output format.", case_sensitive=False)]
RunId = Annotated[
    str | None,
    typer.Option(metavar="ID", help="Include only this run (its id, or a unique prefix)."),
]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="WHEN",
        help="Include only runs that started at or after this time: "
        "an age (30m, 12h, 7d), a date (in UTC by default), this-month or last-month.",
    ),
]
Until = Annotated[
    str | None,
    typer.Option(metavar="WHEN", help="Include only runs that started before this time."),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY=VALUE",
        help="Include only runs with this service, environment, version, user, session, status, "
        "agent or tag. Repeat it to require several keys, or to allow several values of one.",
    ),
]
NoUi = Annotated[bool, typer.Option("--no-ui", help="Do not start the dashboards.")]
Host = Annotated[
    str,
    typer.Option(help="Address to listen on. A non-loopback address needs --token or --no-auth."),
]
Token = Annotated[
    str | None,
    typer.Option(envvar="HOPTRACE_TOKEN", help="Require this token for access."),
]
NoAuth = Annotated[
    bool, typer.Option("--no-auth", help="Allow anyone who can reach --host, without a token.")
]
AllowHost = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="Also accept this Host header when there is no token. Repeatable."
    ),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show what would be removed, without removing it.")
]
LakeAddress = Annotated[
    str, typer.Argument(metavar="LAKE", help="The lake: a folder, or s3://BUCKET/PREFIX.")
]
