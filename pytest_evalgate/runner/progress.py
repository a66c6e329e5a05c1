"""A progress bar, on a terminal only. It leaves nothing behind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from pytest_evalgate.runner.batch import Batch


@contextmanager
def progress_bar(terminal: TextIO | None, batch: Batch) -> Iterator[Callable[[], None]]:
    if terminal is None:
        yield lambda: None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(file=terminal),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task(batch.label, total=len(batch.calls))
    with bar:
        yield lambda: bar.advance(task)
