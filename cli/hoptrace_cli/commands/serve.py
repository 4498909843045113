"""The `serve` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands.options import AllowHost, Host, NoAuth, NoUi, Store, Token

if TYPE_CHECKING:
    from hoptrace_collector.server.alerts.monitor import Alerts
    from hoptrace_collector.server.serve import Addresses


def serve(
    host: Host = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="Port for OTLP over HTTP.")] = 4318,
    grpc_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Port for OTLP over gRPC. Default: 4317, if free."),
    ] = None,
    ui_port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help="Port for the dashboards. Default: 8501, or any free port."
        ),
    ] = None,
    no_ui: NoUi = False,
    retain: Annotated[
        str | None, typer.Option(metavar="AGE", help="Delete runs older than this, such as 30d.")
    ] = None,
    retain_content: Annotated[
        str | None,
        typer.Option(
            metavar="AGE", help="Remove the content of runs older than this, keeping their figures."
        ),
    ] = None,
    export: Annotated[
        str | None,
        typer.Option(metavar="LAKE", help="Continuously export spans to this folder or S3 URL."),
    ] = None,
    budgets: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check these budgets as runs arrive.")
    ] = None,
    webhook: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="HOPTRACE_WEBHOOK",
            help="Post to this Slack-compatible webhook when a budget breaks or recovers.",
        ),
    ] = None,
    link_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The dashboards' address, for the links in alerts."),
    ] = None,
    token: Token = None,
    ingest_token: Annotated[
        str | None,
        typer.Option(
            envvar="HOPTRACE_INGEST_TOKEN", help="A second token that can only send spans."
        ),
    ] = None,
    no_auth: NoAuth = False,
    allow_host: AllowHost = None,
    store: Store = None,
) -> None:
    """Run an OTLP collector and the dashboards.

    It accepts spans from any OTLP exporter. The other commands still work while it runs.

    Example: hoptrace serve --retain 30d
    """
    from hoptrace_collector.client.query import resolve_target
    from hoptrace_collector.lake.address import is_lake
    from hoptrace_collector.server import serve as server
    from hoptrace_collector.server.access import Access
    from hoptrace_collector.store.retention.removal import RemovalRequest
    from hoptrace_dashboards.server.launch import run_dashboards

    folder = resolve_target(store)
    if isinstance(folder, str) or is_lake(folder):
        raise HoptraceError(
            f"a collector needs a store folder, and {folder} is not one; change --store"
        )
    access = Access.from_options(host, token, ingest_token, no_auth, allow_host)
    is_retaining = retain is not None or retain_content is not None
    options = server.Options(
        access,
        port,
        grpc_port,
        retention=RemovalRequest(retain, retain_content, is_routine=True) if is_retaining else None,
        dashboards=None if no_ui else run_dashboards(folder, access, ui_port, "--ui-port"),
        lake=export,
        alerts=_read_alerts(budgets, webhook, link_url),
    )

    def announce(addresses: "Addresses") -> None:
        print(f"hoptrace is collecting into {folder}")
        print(f"  OTLP/HTTP   {addresses.http}/v1/traces")
        if addresses.grpc:
            print(f"  OTLP/gRPC   {addresses.grpc}")
        if addresses.dashboards:
            print(f"  Dashboards  {addresses.dashboards}")
        if export:
            print(f"  Exports to  {export}")
        if budgets:
            print(f"  Budgets     {budgets}")
            print(f"  Alerts      {'posted to the webhook' if webhook else 'logged only'}")
        if access.token:
            print(f"Listening on {host}. Access requires the token.")
        elif access.is_open:
            print(f"Listening on {host} with no token: anyone can send, read and delete data.")
        print("Press Ctrl-C to stop.", flush=True)

    server.serve(folder, options, announce)


def _read_alerts(
    budgets: Path | None, webhook: str | None, link_url: str | None
) -> "Alerts | None":
    from hoptrace_collector.client.budgets import load_budgets
    from hoptrace_collector.server.alerts.monitor import Alerts
    from hoptrace_collector.server.alerts.webhook import Webhook

    if budgets is not None:
        return Alerts(
            load_budgets(budgets), None if webhook is None else Webhook(webhook), link_url
        )
    if webhook is not None or link_url is not None:
        flag = "--link-url" if webhook is None else "--webhook (or HOPTRACE_WEBHOOK)"
        raise HoptraceError(f"{flag} is for alerts, which need budgets; add --budgets FILE")
    return None
