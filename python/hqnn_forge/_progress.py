"""How long work says how far it is. Silent unless a caller, such as the command line, listens."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Update = Callable[[float], None]
"""Takes the finished share of one task, from 0 to 1."""
Listener = Callable[[str], AbstractContextManager[Update]]
"""Takes a task's label, and stays open while the task runs."""

_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)


def task(label: str) -> AbstractContextManager[Update]:
    """Open a task: ``with task("Distances") as update: update(0.5)``."""
    listener = _listener.get()
    return listener(label) if listener else nullcontext(lambda _share: None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the tasks opened inside the block to `listener`; with None, to no one."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
