"""What a QNode does for one row: its tape, its wires and the arrangement of its results."""

import math
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.measurements import MeasurementProcess, ProbabilityMP
from pennylane.operation import Operator
from pennylane.ops import Adjoint, CompositeOp, Conditional, Pow
from pennylane.qnn import TorchLayer
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._engine.backends.batch import NotApplicableError

ROW_FORMS: tuple[Callable[[Tensor], Tensor], ...] = (
    lambda rows: rows,
    lambda rows: rows / rows.norm(dim=-1, keepdim=True),
    lambda rows: rows.abs() / rows.norm(dim=-1, keepdim=True),
    lambda rows: (rows > 0).double(),
)
"""Make rows fit a circuit that takes anything, a unit vector, a positive one, or bits."""


def example_rows(width: int) -> Iterator[Tensor]:
    """A generic row in each of `ROW_FORMS`, and then zeros."""
    generator = torch.Generator().manual_seed(0)
    generic = 0.5 + torch.rand(width, generator=generator, dtype=torch.float64)
    generic[:1] *= -1
    yield from (form(generic) for form in ROW_FORMS)
    yield torch.zeros_like(generic)


def record(qnode: qml.QNode, row: Mapping[str, Tensor]) -> tuple[QuantumScript, Any]:
    """The circuit function's own tape for one row of arguments, and what it returned."""
    try:
        return _record(qnode, row)
    except (IndexError, RuntimeError, ValueError) as error:
        if (adapted := _adapted(row, error)) is not None:
            with suppress(Exception):  # the first error is the one that says what is wrong
                return record(qnode, adapted)
        raise


def _adapted(row: Mapping[str, Tensor], error: Exception) -> Mapping[str, Tensor] | None:
    """The arguments as a function that fails with `error` may need them."""
    message, name = str(error).lower(), TorchLayer._input_arg
    doubles = any(value.dtype == torch.float64 for value in row.values())
    if doubles and "float" in message and "double" in message:  # it has float32 matrices
        return {key: value.float() for key, value in row.items()}
    gpu = re.search(r"cuda:\d+", message)
    if gpu and any(value.is_cpu for value in row.values()):  # it has tensors on a GPU
        return {key: value.to(gpu[0]) for key, value in row.items()}
    if name in row and row[name].ndim == 1 and not isinstance(error, NotApplicableError):
        return {**row, name: row[name][None]}  # it is written for a batch, as with inputs[:, i]
    return None


def _record(qnode: qml.QNode, row: Mapping[str, Tensor]) -> tuple[QuantumScript, Any]:
    with qml.queuing.AnnotatedQueue() as queue:
        returned = qnode.func(**row)
    operations, measurements = qml.tape.qscript.process_queue(queue)
    if not measurements or list(map(id, leaves(returned))) != list(map(id, measurements)):
        raise ValueError(
            "the circuit must return all its measurements, in the order it makes them, "
            f"alone or in lists and tuples, got {type(returned).__name__}"
        )
    return QuantumScript(list(map(_unbatched, operations)), measurements), returned


def _unbatched(op: Operator) -> Operator:
    """The operation without a batch axis of length 1, as an angle of shape (1,) gives it."""
    for value in op.data:
        if getattr(value, "ndim", 0):
            break
    else:
        return op
    if op.batch_size is None:
        return op
    if op.batch_size != 1:
        raise NotApplicableError(
            f"the circuit broadcasts {op.name} over {op.batch_size} values for one row of inputs; "
            "it must make one circuit of each row"
        )
    with qml.QueuingManager.stop_recording():
        if isinstance(op, CompositeOp):
            return type(op)(*map(_unbatched, op.operands))
        if isinstance(op, Conditional):
            return Conditional(op.meas_val, _unbatched(op.base))
        ranks = op.base.ndim_params if isinstance(op, Adjoint | Pow) else op.ndim_params
        values = [p[0] if np.ndim(p) > rank else p for p, rank in zip(op.data, ranks, strict=True)]
        return qml.ops.functions.bind_new_parameters(op, values)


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
    if isinstance(returned, ProbabilityMP):  # which counts two levels, also for qutrits
        return outputs.reshape(*batch_shape, outputs.shape[1])
    if isinstance(returned, MeasurementProcess):
        return outputs.reshape((*batch_shape, *returned.shape(shots, n_wires)))
    if isinstance(returned, tuple) and len(returned) > 1:
        widths = {
            sum(math.prod(leaf.shape(shots, n_wires)) for leaf in leaves(item)) for item in returned
        }
        if len(widths) == 1:
            shape = *batch_shape, len(returned), outputs.shape[1] // len(returned)
            return outputs.reshape(shape).movedim(-2, 0)
    return outputs.reshape(*batch_shape, outputs.shape[1])
