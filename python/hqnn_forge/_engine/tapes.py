"""What a QNode does for one row: its tape, its wires and the arrangement of its results."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pennylane as qml
import torch
from pennylane.measurements import MeasurementProcess
from pennylane.tape import QuantumScript
from torch import Tensor


def record(qnode: qml.QNode, row: Mapping[str, Tensor]) -> tuple[QuantumScript, Any]:
    """The circuit function's own tape for one row of arguments, and what it returned."""
    try:
        with qml.queuing.AnnotatedQueue() as queue:
            returned = qnode.func(**row)
    except RuntimeError as error:
        # A function that multiplies by float32 matrices of its own takes only float32.
        doubles = any(value.dtype == torch.float64 for value in row.values())
        if not (doubles and "float" in str(error).lower() and "double" in str(error).lower()):
            raise
        return record(qnode, {name: value.float() for name, value in row.items()})
    tape = QuantumScript.from_queue(queue)
    if not tape.measurements or list(map(id, leaves(returned))) != list(map(id, tape.measurements)):
        raise ValueError("the circuit must return all its measurements, in the order it makes them")
    return tape, returned


def leaves(returned: Any) -> list[MeasurementProcess]:
    """The measurements in a circuit function's nested return value."""
    if isinstance(returned, MeasurementProcess):
        return [returned]
    nested = isinstance(returned, Sequence) and not isinstance(returned, str)
    return [leaf for item in returned for leaf in leaves(item)] if nested else []


def used_wires(tape: QuantumScript) -> list[Hashable]:
    """The wires of a tape, in the order that a device without declared wires gives them."""
    wires = list(tape.wires)
    return sorted(wires) if set(wires) == set(range(len(wires))) else wires


def arrange(
    outputs: Tensor, returned: Any, n_wires: int, batch_shape: Sequence[int], shots: int | None
) -> Tensor:
    """Outputs of shape (n_rows, n_outputs) in the shape that `TorchLayer` gives them."""
    if isinstance(returned, MeasurementProcess):
        return outputs.reshape((*batch_shape, *returned.shape(shots, n_wires)))
    if isinstance(returned, tuple) and len(returned) > 1:
        widths = {
            sum(math.prod(leaf.shape(shots, n_wires)) for leaf in leaves(item)) for item in returned
        }
        if len(widths) == 1:
            return outputs.reshape(*batch_shape, len(returned), widths.pop()).movedim(-2, 0)
    return outputs.reshape(*batch_shape, outputs.shape[1])
