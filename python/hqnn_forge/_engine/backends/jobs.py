"""A program on tables of angles, run by the core."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hqnn_forge import _core, _progress
from hqnn_forge._checks import check_fits_in_memory, is_integer
from hqnn_forge._engine.blocks import slices_of, take_rows
from hqnn_forge._engine.program.program import Columns, Program
from hqnn_forge._limits import MAX_THREADS, available_memory

Array = NDArray[Any]
Reduce = Callable[[NDArray[np.complex128]], Array]
"""Maps a block of states to a number for each state or group of them."""

LONG_JOB = 2**30  # amplitudes times gates: about a tenth of a second
CACHED_AMPLITUDES = 2**18


class Job(NamedTuple):
    """A program at rows of angles. Each table, and `initial`, has `n_rows` rows or one for all.

    Attributes
    ----------
    directions
        The slots that each direction moves, for a job that `along` has made.
    """

    program: Program
    n_rows: int
    tables: Sequence[Array]
    columns: Columns
    initial: Array | None
    directions: tuple[tuple[int, ...], ...] = ()

    @property
    def length(self) -> int:
        """The amplitudes of one row."""
        return 1 << (self.program.n_qubits + len(self.directions))

    def rows(self, block: slice) -> "Job":
        return self._replace(
            n_rows=block.stop - block.start,
            tables=[take_rows(table, block) for table in self.tables],
            initial=None if self.initial is None else take_rows(self.initial, block),
        )

    def along(self, initial: Array | None, tables: Sequence[Array | None]) -> "Job":
        """The job's derivative along a direction, which has None for what it does not move.

        Its states are twice as long, with the derivative in their second half.
        """
        own = self.columns[: self.program.n_slots]
        is_moved = np.array([table is not None for table in tables], bool)
        (slots,) = is_moved[own[:, 0]].nonzero()
        added = own[slots]
        added[:, 0] = len(self.tables) + is_moved.cumsum()[added[:, 0]] - 1
        start = self.initial
        if start is not None:
            n_rows = max(len(start), 1 if initial is None else len(initial))
            start = np.zeros((n_rows, 2 * self.length), np.complex128)
            start[:, : self.length] = self.initial
            if initial is not None:
                start[:, self.length : self.length + initial.shape[1]] = initial
        return self._replace(
            tables=[*self.tables, *(table for table in tables if table is not None)],
            columns=np.concatenate([self.columns, added]),
            initial=start,
            directions=(*self.directions, tuple(slots.tolist())),
        )

    def run(self, **arguments: Any) -> _core.SavedStates | None:
        """Fill the result arrays among `arguments`, which are those of `_core.Program.run`."""
        program = _compiled(self.program, self.directions)
        given = self.n_rows, self.tables, self.columns, self.initial, self._threads_that_fit
        if self.n_rows * self.length * len(self.program.gates) < LONG_JOB:
            return program.run(*given, **arguments)
        with _progress.task("Circuits") as update:
            return program.run(*given, progress=update, **arguments)

    def _threads_that_fit(self, thread_bytes: int) -> int:
        what = simulating(self.program.n_wires, self.program.mixed)
        check_fits_in_memory(what, thread_bytes, "use fewer wires")
        return available_memory() // 2 // thread_bytes  # the other half is for the results

    def reduce_states(self, reduce: Reduce, group: int) -> Array:
        """`reduce` of all the states, a few at a time; no block splits a `group` of rows."""
        size = max(CACHED_AMPLITUDES // self.length, _core.thread_count())
        if 16 * size * self.length >= 2**28:
            size = min(size, self._threads_that_fit(32 * self.length))
        size = max(size // group, 1) * group
        states = np.empty((min(size, self.n_rows), self.length), np.complex128)
        results = []
        with _progress.task("Circuits") as update, _progress.listening(None):
            for block in slices_of(self.n_rows, size):
                own = states[: block.stop - block.start]
                self.rows(block).run(states=own)
                results.append(reduce(own))
                update(block.stop / self.n_rows)
        return np.concatenate(results)


def simulating(n_wires: int, mixed: bool) -> str:
    return f"simulating {n_wires} qubits{' with noise' if mixed else ''}"


def _compiled(program: Program, directions: tuple[tuple[int, ...], ...]) -> _core.Program:
    compiled: _core.Program | None = program.derived.get(directions)
    if compiled is None:
        if directions:
            compiled = _compiled(program, directions[:-1]).along(directions[-1])
        else:
            sizes = program.n_qubits, program.mixed, program.n_slots
            compiled = _core.Program(*sizes, [gate[:5] for gate in program.gates])
        program.derived[directions] = compiled
    return compiled


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Give this thread's calls of the core `n_jobs` threads, counted as in scikit-learn."""
    if n_jobs is None:
        yield
        return
    if not is_integer(n_jobs) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, got {n_jobs!r}")
    count = int(n_jobs) if n_jobs > 0 else max(_core.thread_count() + 1 + int(n_jobs), 1)
    before = _core.set_local_thread_count(min(count, MAX_THREADS))
    try:
        yield
    finally:
        _core.set_local_thread_count(before)
