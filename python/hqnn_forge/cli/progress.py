"""Shows the package's progress reports, once a task has proved to be long."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic

from hqnn_forge._progress import Update

QUIET_SECONDS = 1.0
LOG_EVERY_SECONDS = 10.0


@contextmanager
def display(label: str) -> Iterator[Update]:
    """A bar in a terminal, which vanishes when the task ends; in a log, a line now and then."""
    in_terminal = sys.stderr.isatty()
    due = monotonic() + (QUIET_SECONDS if in_terminal else LOG_EVERY_SECONDS)
    move_bar: Update | None = None

    def update(share: float) -> None:
        nonlocal due, move_bar
        if monotonic() < due:
            return
        if in_terminal:
            move_bar = move_bar or stack.enter_context(_bar(label))
            move_bar(share)
        else:
            print(f"{label}: {share:.0%}", file=sys.stderr, flush=True)
            due = monotonic() + LOG_EVERY_SECONDS

    with ExitStack() as stack:
        yield update


@contextmanager
def _bar(label: str) -> Iterator[Update]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, markup=False, highlight=False),
        transient=True,
    ) as bars:
        task = bars.add_task(label, total=1.0)
        yield lambda share: bars.update(task, completed=share)
