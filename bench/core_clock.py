"""The time spent inside `_core`, which includes Lightning's kernels."""

import inspect
import threading
from contextlib import contextmanager
from functools import wraps

from hqnn_forge import _core


def entry_points():
    for owner in (_core, _core.Program, _core.Summary, _core.Walker):
        for name, value in vars(owner).items():
            if inspect.isroutine(value) and not name.startswith("_"):
                yield owner, name, value


@contextmanager
def running(clock):
    """Yields a list that collects the spans in which at least one thread is inside `_core`."""
    spans, lock = [], threading.Lock()
    n_inside = entered = 0

    def clocked(function):
        @wraps(function)
        def call(*arguments, **options):
            nonlocal n_inside, entered
            with lock:
                entered = entered if n_inside else clock()
                n_inside += 1
            try:
                return function(*arguments, **options)
            finally:
                with lock:
                    n_inside -= 1
                    if not n_inside:
                        spans.append(clock() - entered)

        return call

    originals = list(entry_points())
    for owner, name, function in originals:
        setattr(owner, name, clocked(function))
    try:
        yield spans
    finally:
        for owner, name, function in originals:
            setattr(owner, name, function)
