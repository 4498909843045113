"""The command that serves the dashboards."""

import typer

app = typer.Typer()
