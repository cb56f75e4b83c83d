"""How the gates of a circuit differ between rows of inputs."""

from collections.abc import Mapping
from itertools import zip_longest

import numpy as np
import torch
from numpy.typing import NDArray
from pennylane.operation import Channel, Operator
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._engine.backends.lightning import LightningBatch
from hqnn_forge._engine.errors import NotApplicableError
from hqnn_forge._engine.program.gates import as_operation
from hqnn_forge._engine.trace.decomposition import decompose, parameters_of
from hqnn_forge._engine.trace.plans import Trace

from .angles import slot_angles
from .circuit import Circuit


def changing_operations(
    circuit: Circuit, rows: Tensor, weights: Mapping[str, Tensor]
) -> list[list[Operator]]:
    """Each row's operations, but for those that all rows share. `weights` have one row."""
    batch = circuit.bind(rows, weights)
    if isinstance(batch, LightningBatch) and batch.trace.state is None and not batch.is_mixed:
        return _of_trace(batch.trace, len(rows))
    doubles = {name: value[0].double() for name, value in weights.items()}
    return _of_tapes([circuit.tape(row, doubles) for row in rows])


def angles_at(circuit: Circuit, rows: Tensor, weights: Mapping[str, Tensor]) -> NDArray[np.float64]:
    """The angles of the circuit's simple gates, (n_rows, n_angles). `weights` have one row."""
    with torch.no_grad():
        batch = circuit.bind(rows, weights)
        if isinstance(batch, LightningBatch):
            return slot_angles(batch, slice(None)).T
        doubles = {name: value[0].double() for name, value in weights.items()}
        found = [_angles_of(circuit.tape(row, doubles)) for row in rows]
    if len(set(map(len, found))) > 1:
        raise NotApplicableError("the circuit has other gates for other inputs")
    return np.array(found)


def _angles_of(tape: QuantumScript) -> list[float]:
    def is_simple(op: Operator) -> bool:
        return type(op).__module__.startswith("pennylane.ops.") or not op.has_decomposition

    gates = [op for op in decompose(tape.operations, is_simple) if not isinstance(op, Channel)]
    return [float(np.real(p)) for op in gates for p in parameters_of(op) if np.ndim(p) == 0]


def _of_trace(trace: Trace, n_rows: int) -> list[list[Operator]]:
    tables = [table.expand(n_rows, -1).tolist() for table in trace.tables]
    circuits: list[list[Operator]] = [[] for _ in range(n_rows)]
    columns = trace.columns.tolist()
    angles = [[tables[t][row][c] for t, c in columns] for row in range(n_rows)]
    for gate in trace.plan.program.gates:
        if any(own[slot] != angles[0][slot] for own in angles for slot in gate.slots):
            for operations, own in zip(circuits, angles, strict=True):
                operations.append(as_operation(gate, own))
    return circuits


def _of_tapes(tapes: list[QuantumScript]) -> list[list[Operator]]:
    def content(op: Operator) -> object:
        if op.data and op.hyperparameters:  # its data may leave out some parameters
            return object()
        return op.name, op.wires, [p.tolist() if hasattr(p, "tolist") else p for p in op.data]

    contents = [list(map(content, tape.operations)) for tape in tapes]
    shared = [all(op == ops[0] for op in ops) for ops in zip_longest(*contents)]
    return [[op for i, op in enumerate(tape.operations) if not shared[i]] for tape in tapes]
