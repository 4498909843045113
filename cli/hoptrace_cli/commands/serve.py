"""The command that runs a collector."""

from typing import TYPE_CHECKING, Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands.options import AllowHost, Host, NoAuth, NoUi, Store, Token

if TYPE_CHECKING:
    from hoptrace_collector.server.serve import Addresses


def serve(
    host: Host = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="For OTLP over HTTP.")] = 4318,
    grpc_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="For OTLP over gRPC. Default: 4317, if free."),
    ] = None,
    ui_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="For the dashboards. Default: 8501, or any free."),
    ] = None,
    no_ui: NoUi = False,
    retain: Annotated[
        str | None, typer.Option(metavar="AGE", help="Delete runs older than this, such as 30d.")
    ] = None,
    retain_content: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Remove older runs' content, and keep their figures."),
    ] = None,
    export: Annotated[
        str | None,
        typer.Option(metavar="LAKE", help="Keep exporting the spans to this folder or S3 URL."),
    ] = None,
    token: Token = None,
    ingest_token: Annotated[
        str | None,
        typer.Option(envvar="HOPTRACE_INGEST_TOKEN", help="A second token, which can only send."),
    ] = None,
    no_auth: NoAuth = False,
    allow_host: AllowHost = None,
    store: Store = None,
) -> None:
    """Run a collector for any OTLP exporter, with the dashboards.

    Commands work while it runs. Example: hoptrace serve --retain 30d
    """
    from hoptrace_collector.client.query import locate
    from hoptrace_collector.lake.address import is_lake
    from hoptrace_collector.server import serve as run
    from hoptrace_collector.server.access import Access
    from hoptrace_collector.store.retention.removal import Removal
    from hoptrace_dashboards.server.launch import dashboards

    folder = locate(store)
    if isinstance(folder, str) or is_lake(folder):
        raise HoptraceError(
            f"a collector needs a store's folder, and {folder} is none; change --store"
        )
    access = Access.checked(host, token, ingest_token, no_auth, allow_host)
    is_retaining = retain is not None or retain_content is not None
    options = run.Options(
        access,
        port,
        grpc_port,
        retention=Removal(retain, retain_content, is_routine=True) if is_retaining else None,
        dashboards=None if no_ui else dashboards(folder, access, ui_port, "--ui-port"),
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
            print(f"It listens on {host}, and needs its token.")
        elif access.is_open:
            print(f"It listens on {host}, where anyone can send, read and delete.")
        print("Ctrl-C stops it.", flush=True)

    run.serve(folder, options, announce)
