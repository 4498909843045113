"""The command that runs a collector."""

from typing import TYPE_CHECKING, Annotated

import typer

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.commands.options import NoUi, Store

if TYPE_CHECKING:
    from hoptrace_collector.server.run import Addresses


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="For OTLP over HTTP.")] = 4318,
    grpc_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="For OTLP over gRPC. Default: 4317, if free."),
    ] = None,
    no_ui: NoUi = False,
    store: Store = None,
) -> None:
    """Run a collector that takes OTLP from any exporter.

    Commands work while it runs. Example: hoptrace serve --port 4318
    """
    from hoptrace_collector.reading import locate
    from hoptrace_collector.server import run

    folder = locate(store)
    if isinstance(folder, str):
        raise HoptraceError(
            f"a collector keeps its store in a folder, not at {folder}; change --store"
        )

    def announce(addresses: "Addresses") -> None:
        print(f"hoptrace is collecting into {folder}")
        print(f"  OTLP/HTTP  {addresses.http}/v1/traces")
        if addresses.grpc:
            print(f"  OTLP/gRPC  {addresses.grpc}")
        print("Ctrl-C stops it.", flush=True)

    run.serve(folder, host, port, grpc_port, announce)
