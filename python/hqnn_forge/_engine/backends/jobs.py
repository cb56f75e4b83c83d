"""A program on tables of angles, run by Lightning in this process or in workers.

Lightning holds the GIL, so a second core takes a second process. Workers import this module and no
more: it loads neither torch nor PennyLane, and they start in a fraction of a second.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hqnn_forge import _core, _progress
from hqnn_forge._checks import is_integer
from hqnn_forge._engine.blocks import slices_of
from hqnn_forge._engine.program.program import Program

Array = NDArray[Any]
Reduce = Callable[[NDArray[np.complex128]], Array]
"""Maps a block of states to a number for each state or group of them. Must pickle by name."""
T = TypeVar("T")

TASK_WORK = 2**29  # amplitudes times gates: about a tenth of a second
CACHED_AMPLITUDES = 2**16
_RESULTS = ("states", "values", "jacobian", "initial_bras")


def _compiled(program: Program) -> _core.Program:
    if _core.Program not in program.derived:
        from pennylane_lightning.lightning_qubit_ops import StateVectorC128

        place = {id(gate): index for index, gate in enumerate(program.gates)}
        stages = [[place[id(gate)] for gate in stage] for stage in program.stages]
        sizes = program.n_qubits, program.mixed, program.n_slots
        program.derived[_core.Program] = _core.Program(
            StateVectorC128, *sizes, program.terms, program.gates, stages
        )
    compiled: _core.Program = program.derived[_core.Program]
    return compiled


@dataclass(frozen=True)
class Job:
    """A program at rows of angles. Each table, and `initial`, has `n_rows` rows or one for all."""

    program: Program
    n_rows: int
    period: int
    tables: Sequence[Array]
    columns: Sequence[tuple[int, int]]
    initial: Array | None

    def rows(self, block: slice) -> "Job":
        return replace(
            self,
            n_rows=block.stop - block.start,
            tables=[_cut(table, block) for table in self.tables],
            initial=_cut(self.initial, block),
        )

    def run(self, **arguments: Any) -> None:
        """Fill the result arrays among `arguments`, which are those of `_core.Program.run`."""
        n_seeds = arguments["jacobian"].shape[1] if "jacobian" in arguments else 0
        blocks = self._task_blocks(1 + 3 * n_seeds, self.period)
        # States take longer to send between processes than to compute.
        if len(blocks) == 1 or "states" in arguments:
            self._fill(arguments)
            return
        tasks = (
            partial(self.rows(block)._fill, {k: _cut(v, block) for k, v in arguments.items()})
            for block in blocks
        )
        for block, results in zip(blocks, _perform(tasks, len(blocks)), strict=True):
            for name, result in results.items():
                arguments[name][block] = result

    def _fill(self, arguments: dict[str, Any]) -> dict[str, Array]:
        words = arguments.get("words")
        _compiled(self.program if words is None else self.program.reaching(words)).run(
            self.n_rows, self.period, self.tables, self.columns, self.initial, **arguments
        )
        return {name: arguments[name] for name in _RESULTS if name in arguments}

    def reduce_states(self, reduce: Reduce, group: int) -> Array:
        """`reduce` of all the states, a few at a time; no block splits a `group` of rows."""
        blocks = self._task_blocks(1, group)
        tasks = (partial(self.rows(block)._reduce, reduce, group) for block in blocks)
        return np.concatenate(list(_perform(tasks, len(blocks))))

    def _reduce(self, reduce: Reduce, group: int) -> Array:
        size = max(CACHED_AMPLITUDES >> self.program.n_qubits, group) // group * group
        states = np.empty((min(size, self.n_rows), 2**self.program.n_qubits), np.complex128)
        results = []
        for block in slices_of(self.n_rows, size):
            own = states[: block.stop - block.start]
            self.rows(block)._fill({"states": own})
            results.append(reduce(own))
        return np.concatenate(results)

    def _task_blocks(self, n_passes: int, multiple: int) -> list[slice]:
        """The blocks do not depend on the number of workers, so neither do the results."""
        row_work = n_passes * (len(self.program.gates) + 1) * (2**self.program.n_qubits + 32)
        size = max(TASK_WORK // row_work, 2)
        return slices_of(self.n_rows, size // multiple * multiple or size)


def _cut(value: Any, block: slice) -> Any:
    return value[block] if isinstance(value, np.ndarray) and len(value) > 1 else value


def _perform(tasks: Iterator[Callable[[], T]], count: int) -> Iterator[T]:
    if count == 1:
        yield next(tasks)()
        return
    import joblib

    parallel = joblib.Parallel(return_as="generator", max_nbytes=None, batch_size=1)
    with _progress.task("Circuits") as update:
        for done, result in enumerate(parallel(joblib.delayed(task)() for task in tasks), 1):
            update(done / count)
            yield result


@contextmanager
def workers(n_jobs: int | None) -> Iterator[None]:
    """Spread long jobs over `n_jobs` processes, counted as in scikit-learn."""
    if n_jobs is None:
        yield
        return
    if not is_integer(n_jobs) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, got {n_jobs!r}")
    import joblib

    with joblib.parallel_config(n_jobs=int(n_jobs)):
        yield
