"""Spreads tasks over local processes or a Dask cluster, and yields each as it finishes.

Only the caller writes files, so the workers need no shared disk.
"""

import os
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from functools import partial
from typing import TypeVar

import cloudpickle
import joblib

from hqnn_forge import _core, _startup

from ._folder import Outcome
from .grid import Cell, XorGrid

Finished = Generator[tuple[Cell, Outcome], None, None]

K = TypeVar("K")
T = TypeVar("T")

_CONNECT_SECONDS = 10


def on_this_machine(grid: XorGrid, cells: Sequence[Cell], n_jobs: int) -> Finished:
    yield from each_result({cell: partial(_outcome, cell, grid) for cell in cells}, n_jobs)


def each_result(tasks: Mapping[K, Callable[[], T]], n_jobs: int) -> Iterator[tuple[K, T]]:
    # Loky starts fresh interpreters: a forked copy of torch's thread pool can hang.
    with joblib.parallel_config(
        "loky", inner_max_num_threads=1, initializer=_start_worker, initargs=(os.getpid(),)
    ):
        run = joblib.Parallel(
            min(n_jobs, len(tasks)), return_as="generator_unordered", batch_size=1
        )
    try:
        yield from run(joblib.delayed(_keyed)(key, task) for key, task in tasks.items())
    except BrokenExecutor as error:
        raise ChildProcessError(
            "a worker process died, perhaps for lack of memory; resume the study with fewer jobs"
        ) from error


def why_not_sent(tasks: object) -> str | None:
    """Why these cannot go to another process, as a model that holds a lock or a file cannot."""
    try:
        cloudpickle.loads(cloudpickle.dumps(tasks))
    except Exception as error:  # pickling raises many kinds
        return f"{type(error).__name__}: {error}"
    return None


def _keyed(key: K, task: Callable[[], T]) -> tuple[K, T]:
    return key, task()


def on_cluster(grid: XorGrid, cells: Sequence[Cell], scheduler: str) -> Finished:
    # Not through joblib, whose Dask backend waits forever for a task that a worker cannot load.
    try:
        import distributed
    except ImportError as error:
        raise ValueError("a scheduler needs Dask: pip install 'hqnn-forge[dask]'") from error

    with distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
        for future in distributed.as_completed(
            client.map(_run, cells, grid=grid, pure=False), loop=client.loop
        ):
            try:
                finished = future.result()
            except (CancelledError, ImportError, RuntimeError, distributed.KilledWorker) as error:
                raise ChildProcessError(
                    f"the cluster at {scheduler} failed ({type(error).__name__}: {error}); "
                    "check that it runs and has hqnn-forge installed, then resume the study"
                ) from error
            yield finished


def _run(cell: Cell, grid: XorGrid) -> tuple[Cell, Outcome]:
    return cell, _outcome(cell, grid)


def _outcome(cell: Cell, grid: XorGrid) -> Outcome:
    from ._cell import run_cell  # only a process that runs cells pays for loading torch

    return run_cell(grid, cell)


def _start_worker(parent: int) -> None:
    """Keep to one core, and end once the study is killed, which loky alone would not notice."""
    _core.set_thread_count(1)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    _startup.load("hqnn_forge.study._cell")
