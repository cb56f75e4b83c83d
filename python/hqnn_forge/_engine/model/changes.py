"""Which gates of a circuit differ between rows of inputs."""

from collections.abc import Mapping
from itertools import zip_longest

from pennylane.operation import Operator
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._engine.backends.lightning import LightningBatch
from hqnn_forge._engine.program.gates import as_operation
from hqnn_forge._engine.trace.plans import Trace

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
