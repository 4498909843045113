"""A progress bar for work that a command must finish before it can report."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(
    description: str, total: float, is_long: bool
) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes how much is done. Only a terminal's main thread shows it."""
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_long and is_main and sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.update(task, completed=done)
