"""A trace's results and first derivatives, from Lightning. Knows nothing of autograd."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.measurements import MeasurementProcess
from torch import Tensor

from hqnn_forge._checks import to_numpy
from hqnn_forge._engine.blocks import row_blocks, take_rows
from hqnn_forge._engine.isolation import exclusively, recording_gradients
from hqnn_forge._engine.program.gates import as_operation
from hqnn_forge._engine.program.program import Column, Program
from hqnn_forge._engine.program.readout import PauliReadout
from hqnn_forge._engine.trace.decomposition import decompose
from hqnn_forge._engine.trace.plans import Plan, Trace

from .batch import check_states_fit, each_cotangent
from .jobs import Job
from .measuring import measure_density_matrices, measure_states

MIN_SHARED_AMPLITUDES = 256  # below this, a stack for each run of equal weights costs more calls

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


@dataclass(frozen=True)
class Simulation:
    """Maps sources to each row's outputs or, without `measurements`, to its final state."""

    plan: Plan
    columns: Sequence[Column]
    measurements: Sequence[MeasurementProcess] | None
    readout: PauliReadout | None
    n_rows: int
    period: int = 0

    @property
    def program(self) -> Program:
        return self.plan.program

    @property
    def length(self) -> int:
        """The amplitudes of one row."""
        return 1 << self.program.n_qubits

    def job(self, sources: Sources) -> Job:
        check_states_fit(len(self.plan.wires), self.program.mixed, 1)
        initial, *tables = (None if s is None else s.numpy(force=True) for s in sources)
        is_shared = self.period * self.length >= MIN_SHARED_AMPLITUDES
        period = self.period if is_shared else self.n_rows
        return Job(self.program, self.n_rows, period, tables, self.columns, initial)  # type: ignore[arg-type]

    def results(self, sources: Sources) -> Tensor:
        job = self.job(sources)
        if self.measurements is None:
            return self._states(job)
        if self.readout is not None:
            return self._expectations(job)
        blocks = row_blocks(self.n_rows, 16 * self.length)
        return torch.cat([self._measure(self._states(job.rows(block))) for block in blocks])

    def _states(self, job: Job) -> Tensor:
        states = np.empty((job.n_rows, self.length), np.complex128)
        job.run(states=states)
        return torch.from_numpy(states)

    def _expectations(self, job: Job, **derivatives: Any) -> Tensor:
        assert self.readout is not None
        values = np.empty((self.n_rows, len(self.readout.words)))
        job.run(words=self.readout.words, values=values, **derivatives)
        return self.readout.outputs(torch.from_numpy(values))

    def _measure(self, states: Tensor) -> Tensor:
        assert self.measurements is not None
        index = {wire: position for position, wire in enumerate(self.plan.wires)}
        measure = measure_density_matrices if self.program.mixed else measure_states
        with exclusively:
            return measure(self.measurements, states, index)

    def targets(self, sources: Sources, wanted: Sequence[int]) -> tuple[list[int], int]:
        """Each angle's column when the wanted sources' tables lie side by side, and their width."""
        widths = {source - 1: sources[source].shape[1] for source in wanted if source}
        start = dict(zip(widths, itertools.accumulate(widths.values(), initial=0), strict=False))
        return [start[t] + c if t in start else -1 for t, c in self.columns], sum(widths.values())

    def slopes(
        self, sources: Sources, wanted: Sequence[int], cotangents: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """The outputs, and derivatives (n_rows, n_sums, ...) by the tables and the initial states.

        `wanted` are positions in `sources`, and `cotangents` are as in `Batch.jacobian`.
        """
        job = self.job(sources)
        if self.program.mixed:  # a channel cannot be undone, so matrices are kept along the way
            n_kept = sum(any(gate.slots for gate in stage) for stage in self.program.stages)
            check_states_fit(len(self.plan.wires), True, n_kept + 4)
        if cotangents is not None:
            n_sums = cotangents.shape[1]
        elif self.readout is not None:
            n_sums = len(self.readout.coefficients)
        else:
            n_sums = self._measure(self._states(job.rows(slice(0, 1)))).shape[1]
        targets, width = self.targets(sources, wanted)
        found = {"jacobian": np.zeros((self.n_rows, n_sums, width))}
        if 0 in wanted:
            found["initial_bras"] = np.empty((self.n_rows, n_sums, self.length), np.complex128)

        if self.measurements is None:
            assert cotangents is not None
            outputs = torch.empty(0)
            job.run(bras=to_numpy(cotangents), targets=targets, **found)
        elif self.readout is not None:
            seeds = self.readout.seeds(cotangents)
            outputs = self._expectations(job, seeds=seeds, targets=targets, **found)
        else:
            outputs = self._sweep_measured(job, cotangents, targets, found)
        jacobian, *bras = map(torch.from_numpy, found.values())
        return outputs, jacobian, bras[0] if bras else None

    def _sweep_measured(
        self, job: Job, cotangents: Tensor | None, targets: list[int], found: dict[str, Any]
    ) -> Tensor:
        """Derivatives of any other measurement, from torch's derivative of it by the state."""
        outputs = []
        for block in row_blocks(self.n_rows, 16 * self.length * found["jacobian"].shape[1]):
            with recording_gradients(), torch._C._DisableFuncTorch():
                states = self._states(job.rows(block)).requires_grad_()
                measured = self._measure(states)
                own = None if cotangents is None else take_rows(cotangents, block)
                bras = [
                    torch.autograd.grad(measured, states, seed, retain_graph=True)[0]
                    for seed in each_cotangent(measured, own)
                ]
            parts = {name: array[block] for name, array in found.items()}
            job.rows(block).run(bras=to_numpy(torch.stack(bras, dim=1)), targets=targets, **parts)
            outputs.append(measured.detach())
        return torch.cat(outputs)

    def results_in_torch(self, sources: Sources) -> Tensor:
        """The same results from PennyLane's torch code, which has every kind of derivative."""
        initial, *tables = sources
        angles = [tables[table][:, column].squeeze(0) for table, column in self.columns]
        with exclusively, qml.QueuingManager.stop_recording():
            operations = [as_operation(gate, angles) for gate in self.program.gates]
            # The matrix of a batch of IsingXY gates leaves torch.
            operations = decompose(operations, lambda op: not isinstance(op, qml.IsingXY))
            if initial is None:
                initial = torch.eye(1, self.length, dtype=torch.complex128)
            states = initial.expand(self.n_rows, -1).reshape(-1, *[2] * self.program.n_qubits)
            for op in operations:
                states = qml.devices.qubit.apply_operation(op, states, is_state_batched=True)
        states = states.reshape(self.n_rows, -1)
        return states if self.measurements is None else self._measure(states)
