"""Which gates of a circuit differ between rows of inputs."""

from collections.abc import Mapping
from itertools import zip_longest

from pennylane.operation import Operator
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._engine.backends.jobs import Column
from hqnn_forge._engine.backends.lightning import LightningBatch
from hqnn_forge._engine.trace.tracing import Trace, with_parameters

from .circuit import Circuit


def changing_operations(
    circuit: Circuit, rows: Tensor, weights: Mapping[str, Tensor]
) -> list[list[Operator]]:
    """Each row's operations, but for those that all rows share. `weights` have one row."""
    batch = circuit.bind(rows, weights)
    if isinstance(batch, LightningBatch) and batch.initial is None:
        return _of_trace(batch.trace, len(rows))
    doubles = {name: value[0].double() for name, value in weights.items()}
    return _of_tapes([circuit.tape(row, doubles) for row in rows])


def _of_trace(trace: Trace, n_rows: int) -> list[list[Operator]]:
    tables = [table.expand(n_rows, -1).tolist() for table in trace.tables]
    circuits: list[list[Operator]] = [[] for _ in range(n_rows)]
    for op, own in zip(trace.operations, trace.parameters, strict=True):
        if not any(isinstance(p, Column) and len(trace.tables[p.table]) > 1 for p in own):
            continue
        angles = [
            [tables[p.table][row][p.column] if isinstance(p, Column) else p for p in own]
            for row in range(n_rows)
        ]
        if any(values != angles[0] for values in angles):
            for operations, values in zip(circuits, angles, strict=True):
                operations.append(with_parameters(op, values))
    return circuits


def _of_tapes(tapes: list[QuantumScript]) -> list[list[Operator]]:
    def content(op: Operator) -> object:
        if op.data and op.hyperparameters:  # its data may leave out some parameters
            return object()
        return op.name, op.wires, [p.tolist() if hasattr(p, "tolist") else p for p in op.data]

    contents = [list(map(content, tape.operations)) for tape in tapes]
    shared = [all(op == ops[0] for op in ops) for ops in zip_longest(*contents)]
    return [[op for i, op in enumerate(tape.operations) if not shared[i]] for tape in tapes]
