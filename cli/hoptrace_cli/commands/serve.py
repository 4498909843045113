"""The `serve` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands.options import AllowHost, Host, NoAuth, NoUi, Store, Token

if TYPE_CHECKING:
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
        if access.token:
            print(f"Listening on {host}. Access requires the token.")
        elif access.is_open:
            print(f"Listening on {host} with no token: anyone can send, read and delete data.")
        print("Press Ctrl-C to stop.", flush=True)

    server.serve(folder, options, announce)
