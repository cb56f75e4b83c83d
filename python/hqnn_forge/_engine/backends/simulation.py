"""A trace's results and first derivatives, from the core. Knows nothing of autograd."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pennylane.measurements import MeasurementProcess
from torch import Tensor

from hqnn_forge._checks import to_numpy
from hqnn_forge._core import SavedStates
from hqnn_forge._engine.blocks import row_blocks, take_rows
from hqnn_forge._engine.isolation import exclusively, recording_gradients
from hqnn_forge._engine.program.program import Columns
from hqnn_forge._engine.program.readout import PauliReadout
from hqnn_forge._engine.trace.plans import Plan, Trace

from .batch import check_states_fit, each_cotangent
from .jobs import Job
from .measuring import measure_density_matrices, measure_states

Sources = Sequence[Any]
"""The initial states or None, and then the tables of angles. Each has `n_rows` rows, or one."""


def sources_of(trace: Trace) -> list[Tensor | None]:
    """With any loaded state spread over the whole register, which under noise holds a matrix."""
    plan, state, n_wires = trace.plan, trace.state, len(trace.plan.wires)
    if state is None:
        return [None, *trace.tables]
    check_states_fit(n_wires, plan.program.mixed, 2 * len(state))
    state = state.to("cpu", torch.complex128)
    if plan.loaded != list(range(n_wires)):
        basis = torch.zeros(1, dtype=torch.long)
        for position in plan.loaded:
            basis = (basis[:, None] + torch.tensor([0, 2 ** (n_wires - 1 - position)])).flatten()
        state = state.new_zeros(len(state), 2**n_wires).index_copy(1, basis, state)
    if plan.program.mixed:
        state = (state[:, :, None] * state[:, None].conj()).flatten(1)
    return [state, *trace.tables]


class Simulation(NamedTuple):
    """Maps sources to each row's outputs or, without `measurements`, to its final state.

    Attributes
    ----------
    order
        Above 0, the results are derivatives of those, along so many directions. Each direction is
        one more group of sources, with None for any that it does not move. Needs `is_direct`.
    is_cone
        Whether it is a part of a wider one, and so needs no more splitting.
    """

    plan: Plan
    columns: Columns
    measurements: Sequence[MeasurementProcess] | None
    readout: PauliReadout | None
    n_rows: int
    order: int = 0
    is_cone: bool = False

    @property
    def length(self) -> int:
        """The amplitudes of one row."""
        return 1 << self.plan.program.n_qubits

    @property
    def is_direct(self) -> bool:
        """Whether the core gives the results itself. Otherwise torch measures its states."""
        return self.measurements is None or self.readout is not None

    def of_states(self) -> "Simulation":
        return self._replace(measurements=None, readout=None)

    def group_size(self, sources: Sources) -> int:
        return len(sources) // (self.order + 1)

    def job(self, sources: Sources) -> Job:
        program = self.plan.program
        check_states_fit(len(self.plan.wires), program.mixed, 1 << self.order)
        arrays: list[Any] = [None if s is None else s.numpy(force=True) for s in sources]
        size = self.group_size(sources)
        job = Job(program, self.n_rows, arrays[1:size], self.columns, arrays[0])
        for start in range(size, len(arrays), size):
            job = job.along(arrays[start], arrays[start + 1 : start + size])
        return job

    def results(self, sources: Sources) -> Tensor:
        return self.results_and_states(sources, ())[0]

    def results_and_states(
        self, sources: Sources, wanted: Sequence[int]
    ) -> tuple[Tensor, SavedStates | None]:
        """The states spare `slopes` by the `wanted` sources a forward pass. None if too large."""
        job = self.job(sources)
        if not self.is_direct and len(blocks := row_blocks(self.n_rows, 16 * self.length)) > 1:
            return torch.cat([self.measure(self._states(job.rows(b))[0]) for b in blocks]), None
        saving = {"saves": True, "targets": targets_of(job, wanted)[0]} if wanted else {}
        if self.readout is None:
            states, saved = self._states(job, **saving)
            return states if self.is_direct else self.measure(states), saved
        values = np.empty((self.n_rows, len(self.readout.words)))
        saved = job.run(words=self.readout.words, values=values, **saving)
        return self.readout.outputs(torch.from_numpy(values)), saved

    def _states(self, job: Job, **saving: Any) -> tuple[Tensor, SavedStates | None]:
        states = np.empty((job.n_rows, job.length), np.complex128)
        saved = job.run(states=states, **saving)
        return torch.from_numpy(np.ascontiguousarray(states[:, -self.length :])), saved

    def measure(self, states: Tensor) -> Tensor:
        assert self.measurements is not None
        index = {wire: position for position, wire in enumerate(self.plan.wires)}
        measure = measure_density_matrices if self.plan.program.mixed else measure_states
        with exclusively:
            return measure(self.measurements, states, index)

    def slopes_by_source(
        self,
        sources: Sources,
        wanted: Sequence[int],
        cotangents: Tensor,
        saved: SavedStates | None = None,
    ) -> tuple[Tensor, ...]:
        """As `slopes`, but with a tensor for each wanted source, and no outputs."""
        has_fewer_outputs = self.readout and cotangents.shape[1] > cotangents.shape[2]
        own = None if has_fewer_outputs else cotangents
        _, slopes, bras = self.slopes(sources, wanted, own, saved, with_outputs=False)
        if has_fewer_outputs:
            slopes = cotangents @ slopes
            bras = None if bras is None else cotangents.to(bras) @ bras
        widths = [sources[source].shape[1] for source in wanted if source]
        parts = [slopes] if len(widths) == 1 else slopes.split_with_sizes(widths, dim=2)
        return tuple(parts) if bras is None else (bras, *parts)

    def slopes(
        self,
        sources: Sources,
        wanted: Sequence[int],
        cotangents: Tensor | None,
        saved: SavedStates | None = None,
        with_outputs: bool = True,
    ) -> tuple[Any, Tensor, Tensor | None]:
        """The outputs, and derivatives (n_rows, n_sums, ...) by the tables and the initial states.

        `wanted` are positions in `sources`, and `cotangents` are as in `Batch.jacobian`.
        """
        job, outputs = self.job(sources), None
        if cotangents is not None:
            n_sums = cotangents.shape[1]
        elif self.readout is not None:
            n_sums = len(self.readout.coefficients)
        else:
            n_sums = self.measure(self._states(job.rows(slice(0, 1)))[0]).shape[1]
        targets, width = targets_of(job, wanted)
        found = {"jacobian": np.zeros((self.n_rows, n_sums, width))}
        if 0 in wanted:
            found["initial_bras"] = np.empty((self.n_rows, n_sums, job.length), np.complex128)

        if self.measurements is None:
            assert cotangents is not None
            bras = to_numpy(cotangents)
            if self.order:
                bras = np.pad(bras, [(0, 0), (0, 0), (job.length - self.length, 0)])
            job.run(bras=bras, targets=targets, saved=saved, **found)
        elif self.readout is not None:
            words, seeds = self.readout.words, self.readout.seeds(cotangents)
            values = np.empty((self.n_rows, len(words))) if with_outputs else None
            job.run(words=words, values=values, seeds=seeds, targets=targets, saved=saved, **found)
            outputs = None if values is None else self.readout.outputs(torch.from_numpy(values))
        else:
            outputs = self._sweep_measured(job, cotangents, targets, found, saved)
        by_initial = found.get("initial_bras")
        return (
            outputs,
            torch.from_numpy(found["jacobian"]),
            None if by_initial is None else torch.from_numpy(by_initial[:, :, : self.length]),
        )

    def _sweep_measured(
        self,
        job: Job,
        cotangents: Tensor | None,
        targets: NDArray[Any],
        found: dict[str, Any],
        saved: SavedStates | None,
    ) -> Tensor:
        """Derivatives of any other measurement, from torch's derivative of it by the state."""
        outputs = []
        for block in row_blocks(self.n_rows, 16 * self.length * found["jacobian"].shape[1]):
            part = job.rows(block)
            kept = saved if part.n_rows == self.n_rows else None
            with recording_gradients(), torch._C._DisableFuncTorch():
                states, new = self._states(part, targets=targets, saves=not kept, saved=kept)
                measured = self.measure(states.requires_grad_())
                own = None if cotangents is None else take_rows(cotangents, block)
                bras = [
                    torch.autograd.grad(measured, states, seed, retain_graph=True)[0]
                    for seed in each_cotangent(measured, own)
                ]
            results = {name: array[block] for name, array in found.items()}
            stacked = to_numpy(torch.stack(bras, dim=1))
            part.run(bras=stacked, targets=targets, saved=kept or new, **results)
            outputs.append(measured.detach())
        return torch.cat(outputs)


def targets_of(job: Job, wanted: Sequence[int]) -> tuple[NDArray[np.int64], int]:
    """Each angle's column when the wanted sources' tables lie side by side, and their width.

    It is negative for the angles of any other table.
    """
    starts, width = [-(2**62)] * len(job.tables), 0
    for source in filter(None, wanted):
        starts[source - 1] = width
        width += job.tables[source - 1].shape[1]
    return np.array(starts, np.int64)[job.columns[:, 0]] + job.columns[:, 1], width
