"""What a circuit function makes: its tape, its wires and the arrangement of its results."""

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.measurements import ExpectationMP, MeasurementProcess, ProbabilityMP
from pennylane.operation import Operator
from pennylane.ops import Adjoint, CompositeOp, Conditional, Controlled, Pow
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._engine.errors import NotApplicableError


class Recording(NamedTuple):
    """One call of a circuit function. `returned` holds the measurements in the user's nesting."""

    tape: QuantumScript
    returned: Any


def record(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Recording:
    with qml.queuing.AnnotatedQueue() as queue:
        returned = function(*args, **kwargs)
    tape = QuantumScript.from_queue(queue)
    if not tape.measurements or list(map(id, leaves(returned))) != list(map(id, tape.measurements)):
        raise ValueError(
            "the circuit must return all its measurements, in the order it makes them, "
            f"alone or in lists and tuples, got {type(returned).__name__}"
        )
    return Recording(tape, returned)


def of_one_row(recording: Recording) -> Recording:
    """The recording without batch axes of length 1, as angles of shape (1,) give them."""
    written = recording.tape.operations
    operations = list(map(_unbatched, written))
    if all(map(operator.is_, operations, written)):
        return recording
    return Recording(QuantumScript(operations, recording.tape.measurements), recording.returned)


# The ranks of some templates' parameters. The first two take a batch without saying so, and
# PennyLane is slow to tell for the others.
_RANKS = {qml.BasicEntanglerLayers: 2, qml.StronglyEntanglingLayers: 3}
_RANKS |= dict.fromkeys([qml.AngleEmbedding, qml.IQPEmbedding, qml.AmplitudeEmbedding], 1)


def batch_size(tape: QuantumScript) -> int | None:
    """The number of circuits that a tape is broadcast over."""
    return next((size for op in tape.operations if (size := _batch_size(op)) is not None), None)


def _batch_size(op: Operator) -> int | None:
    if not any(getattr(value, "ndim", 0) for value in op.data):
        return None
    if (rank := _RANKS.get(type(op))) is not None:
        return len(op.data[0]) if op.data[0].ndim > rank else None
    if isinstance(op, Adjoint | Controlled | Conditional) and type(op.base) in _RANKS:
        return _batch_size(op.base)
    size: int | None = op.batch_size
    return size


def _unbatched(op: Operator) -> Operator:
    if (size := _batch_size(op)) is None:
        return op
    if size != 1:
        raise NotApplicableError(
            f"the circuit broadcasts {op.name} over {size} values for one row of inputs; "
            "it must make one circuit of each row"
        )
    with qml.QueuingManager.stop_recording():
        if isinstance(op, CompositeOp):
            return type(op)(*map(_unbatched, op.operands))
        if isinstance(op, Conditional):
            return Conditional(op.meas_val, _unbatched(op.base))
        base = op.base if isinstance(op, Adjoint | Pow | Controlled) else op
        ranks = [_RANKS[type(base)]] if type(base) in _RANKS else base.ndim_params
        values = [p[0] if np.ndim(p) > rank else p for p, rank in zip(op.data, ranks, strict=True)]
        return qml.ops.functions.bind_new_parameters(op, values)


def leaves(returned: Any) -> list[MeasurementProcess]:
    """The measurements in a circuit function's nested return value."""
    if type(returned) is list and all(type(m) is ExpectationMP for m in returned):
        return returned
    if isinstance(returned, MeasurementProcess):
        return [returned]
    if isinstance(returned, dict):
        returned = list(returned.values())
    nested = isinstance(returned, Sequence | np.ndarray) and not isinstance(returned, str)
    return [leaf for item in returned for leaf in leaves(item)] if nested else []


def nested_like(returned: Any, results: Sequence[Any]) -> Any:
    """One result for each measurement, in the nesting that a QNode gives them."""
    if isinstance(returned, MeasurementProcess):
        return results[0]
    if type(returned) in (list, tuple) and all(isinstance(m, MeasurementProcess) for m in returned):
        return type(returned)(results)
    found, nesting = qml.pytrees.flatten(returned, lambda m: isinstance(m, MeasurementProcess))
    return qml.pytrees.unflatten(results, nesting) if len(found) == len(results) else results


def used_wires(tape: QuantumScript) -> list[Hashable]:
    """The wires of a tape, in the order that a device without declared wires gives them."""
    wires = list(tape.wires)
    return sorted(wires) if set(wires) == set(range(len(wires))) else wires


def count_outputs(returned: Any, n_wires: int, shots: int | None = None) -> int:
    return sum(math.prod(m.shape(shots, n_wires)) for m in leaves(returned))


def arrange(
    outputs: Tensor, returned: Any, n_wires: int, batch_shape: Sequence[int], shots: int | None
) -> Tensor:
    """Outputs of shape (n_rows, n_outputs) in the shape that `TorchLayer` gives them."""
    if isinstance(returned, MeasurementProcess) and not isinstance(returned, ProbabilityMP):
        return outputs.reshape((*batch_shape, *returned.shape(shots, n_wires)))
    is_stacked = isinstance(returned, tuple) and len(returned) > 1
    if is_stacked and len({count_outputs(item, n_wires, shots) for item in returned}) == 1:
        shape = *batch_shape, len(returned), outputs.shape[1] // len(returned)
        return outputs.reshape(shape).movedim(-2, 0)
    return outputs if len(batch_shape) == 1 else outputs.reshape(*batch_shape, outputs.shape[1])
