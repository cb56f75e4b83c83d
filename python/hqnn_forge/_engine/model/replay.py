"""A layer traced once, to run again and again at new weights with no PennyLane or torch call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hqnn_forge._engine.backends.choose import bind
from hqnn_forge._engine.backends.jobs import Array, Job
from hqnn_forge._engine.backends.lightning import LightningBatch
from hqnn_forge._engine.backends.simulation import targets_of
from hqnn_forge._engine.blocks import row_blocks, take_rows
from hqnn_forge._engine.isolation import exclusively, recording_gradients, restoring, unless_random
from hqnn_forge._engine.trace.devices import is_stock_simulator

from .model import Model

MAX_WHOLE_QUBITS = 20  # up to here, the core's own light cone does as well

Rows = slice | NDArray[np.intp]


class Replay:
    """The first output of a layer on fixed data, as a function of the weights named in `wrt`."""

    def __init__(self, batch: LightningBatch, wrt: Sequence[str]) -> None:
        simulation = batch.simulation
        assert simulation.readout is not None
        self._job = batch.job
        self._trained = [list(batch.request.arguments).index(name) for name in wrt]
        self._targets, _ = targets_of(self._job, [1 + t for t in self._trained])
        self._words, (self._coefficients,), _ = simulation.readout.of_first_output()

    def blocks(self, rows: Rows, n_weights: int) -> list[Rows]:
        """`rows`, which are indices or all, in parts whose Jacobians take bounded memory."""
        if isinstance(rows, slice):
            return list(row_blocks(self._job.n_rows, 8 * n_weights))
        return [rows[block] for block in row_blocks(len(rows), 8 * n_weights)]

    def outputs(self, weights: Array) -> Array:
        """The output for every row, at the flat `weights`."""
        return self._run(self._job_at(weights, slice(0, self._job.n_rows)))

    def jacobian(self, weights: Array, rows: Rows) -> tuple[Array, Array]:
        """The outputs (n_rows,) for one of the `blocks`, and their Jacobian (n_rows, n_weights)."""
        job = self._job_at(weights, rows)
        jacobian = np.zeros((job.n_rows, 1, len(weights)))
        seeds = self._coefficients[None]
        return self._run(job, seeds=seeds, targets=self._targets, jacobian=jacobian), jacobian[:, 0]

    def _job_at(self, weights: Array, rows: Rows) -> Job:
        job = self._job
        n_rows = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        tables = [take_rows(table, rows) for table in job.tables]
        for table in self._trained:
            size = tables[table].size
            tables[table], weights = weights[None, :size], weights[size:]
        initial = None if job.initial is None else take_rows(job.initial, rows)
        return Job(job.program, n_rows, tables, job.columns, initial)

    def _run(self, job: Job, **derivatives: Any) -> Array:
        values = np.empty((job.n_rows, len(self._words)))
        job.run(words=self._words, values=values, **derivatives)
        outputs: Array = values @ self._coefficients
        return outputs


def replay_of(model: Model, X: Any, parameters: Sequence[Tensor]) -> Replay | None:
    """A `Replay` of the model in its present mode, or None if it would not be the same.

    The model must be its exact circuit and no more, and each angle must be an entry of
    `parameters` or not depend on them.
    """
    if not model.is_circuit_alone or list(model.module.buffers()):
        return None
    circuit = model.circuits[0]
    names = {value: name for name, value in circuit.weights.items()}
    if any(p not in names or p._backward_hooks for p in parameters):
        return None
    if circuit.qnode.shots or not is_stock_simulator(circuit.qnode.device):
        return None
    wrt = [names[parameter] for parameter in parameters]
    with exclusively, recording_gradients(), restoring(model.module):
        inputs = unless_random(lambda: model.circuit_inputs(X))
        batch = None if inputs is None else circuit.bind(inputs)
        if not isinstance(batch, LightningBatch) or batch.simulation.readout is None:
            return None
        if batch.extent("first output") and batch.trace.plan.program.n_qubits > MAX_WHOLE_QUBITS:
            return None
        return Replay(batch, wrt) if _only_selects(batch, wrt) else None


def _only_selects(batch: LightningBatch, wrt: Sequence[str]) -> bool:
    """Whether all that the circuit function does with these weights is to pick their entries."""
    arguments = batch.request.arguments
    computed = [batch.trace.state, *batch.trace.tables[len(arguments) :]]
    if any(table is not None and table.requires_grad for table in computed):
        return False

    # One row at two values of the weights: a branch on them then fails to trace, and a dependence
    # that has no gradient shows in the angles.
    pair = {name: value[:2].detach() for name, value in arguments.items()}
    for name, value in pair.items():
        first = value[:1]
        if name in wrt:
            pair[name] = torch.cat([first, -first - first.sign() - 0.5])
        elif len(value) > 1:
            pair[name] = torch.cat([first, first])
    other = bind(replace(batch.request, arguments=pair, n_rows=2, wrt=tuple(wrt)))
    if not isinstance(other, LightningBatch) or len(other.job.columns) != len(batch.job.columns):
        return False
    trained = {list(arguments).index(name) for name in wrt}
    fixed = [
        other.job.tables[table][:, column]
        for (source, _), (table, column) in zip(batch.job.columns, other.job.columns, strict=True)
        if source not in trained
    ]
    return all(a is None or np.array_equal(a[0], a[-1]) for a in (other.job.initial, *fixed))
