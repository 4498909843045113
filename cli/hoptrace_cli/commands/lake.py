"""The commands that write and attribute a lake."""

import typer

app = typer.Typer()
