"""A layer traced once, to run again and again at new weights with no PennyLane or torch call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hqnn_forge._engine.backends.batch import row_blocks
from hqnn_forge._engine.backends.choose import bind
from hqnn_forge._engine.backends.jobs import Array, Job
from hqnn_forge._engine.backends.lightning import LightningBatch
from hqnn_forge._engine.isolation import (
    exclusively,
    keeping_random_state,
    recording_gradients,
    unless_random,
)
from hqnn_forge._engine.trace.devices import is_stock_simulator

from .circuit import Circuit
from .interception import has_own_forward, model_input, replaced_forward
from .layer import as_rows

Rows = slice | NDArray[np.intp]


class Replay:
    """The first output of a layer on fixed data, as a function of the weights named in `wrt`."""

    def __init__(self, batch: LightningBatch, wrt: Sequence[str]) -> None:
        assert batch.readout is not None
        self._job = batch.job
        self._trained = [list(batch.request.arguments).index(name) for name in wrt]
        self._targets = batch.sweep_results(self._trained, 0, 1)["targets"]
        self._words, (self._coefficients,) = batch.readout.of_first_output()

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
        tables = [_take(table, rows) for table in job.tables]
        for table in self._trained:
            size = tables[table].size
            tables[table], weights = weights[None, :size], weights[size:]
        initial = None if job.initial is None else _take(job.initial, rows)
        return Job(job.program, n_rows, n_rows, tables, job.columns, initial)

    def _run(self, job: Job, **derivatives: Any) -> Array:
        values = np.empty((job.n_rows, len(self._words)))
        job.run(words=self._words, values=values, **derivatives)
        outputs: Array = values @ self._coefficients
        return outputs


def _take(table: Array, rows: Rows) -> Array:
    return table if len(table) == 1 else table[rows]


def replay_of(circuit: Circuit, X: Any, parameters: Sequence[Tensor]) -> Replay | None:
    """A `Replay` of the circuit's model in its present mode, or None if it would not be the same.

    The model must be its exact circuit and no more, and each angle must be an entry of
    `parameters` or not depend on them.
    """
    names = {id(value): name for name, value in circuit.weights.items()}
    if any(id(p) not in names or p._backward_hooks for p in parameters):
        return None
    if circuit.qnode.shots or not is_stock_simulator(circuit.qnode.device):
        return None
    wrt = [names[id(parameter)] for parameter in parameters]
    with exclusively, recording_gradients(), keeping_random_state():
        inputs = _fixed_inputs(circuit, X)
        batch = None if inputs is None else circuit.bind(inputs)
        if not isinstance(batch, LightningBatch) or batch.readout is None:
            return None
        return Replay(batch, wrt) if _only_selects(circuit, batch, wrt) else None


def _fixed_inputs(circuit: Circuit, X: Any) -> Tensor | None:
    """What the circuit is given, if that is the same at each call and the model does no more."""
    model, layer = circuit.model, circuit.torch_layer
    if model is not circuit.layer or has_own_forward(layer):
        return None
    if any(isinstance(module, torch.nn.modules.batchnorm._BatchNorm) for module in model.modules()):
        return None
    calls: list[tuple[Tensor, Tensor]] = []

    def run(inputs: Tensor) -> Tensor:
        if layer.qnode is not circuit.qnode:  # as under a layer's own training noise
            raise LookupError
        calls.append((as_rows(inputs), inputs.new_zeros(*inputs.shape[:-1], 1)))
        return calls[-1][1]

    def forward() -> Tensor:
        calls.clear()
        with replaced_forward(layer, run):
            result: Tensor = model(model_input(model, layer, X))
        return result

    try:
        result = unless_random(forward)
        ((inputs, outputs),) = calls
    except Exception:  # the model reads the outputs, or has a fault that training will show
        return None
    is_bare = result is outputs and outputs._version == 0 and len(inputs) == len(X)
    return inputs if is_bare and not inputs.requires_grad else None


def _only_selects(circuit: Circuit, batch: LightningBatch, wrt: Sequence[str]) -> bool:
    """Whether all that the circuit function does with these weights is to pick their entries."""
    arguments = batch.request.arguments
    computed = [batch.initial, *batch.trace.tables[len(arguments) :]]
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
