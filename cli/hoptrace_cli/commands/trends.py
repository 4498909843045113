"""The commands that compare, score and budget runs."""

import typer

app = typer.Typer()
