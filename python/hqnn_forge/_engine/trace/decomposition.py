"""Decomposes PennyLane's operators, also where its own rules fail on tensors."""

from collections.abc import Callable, Iterable
from typing import Any

import pennylane as qml
from pennylane.operation import Operator
from pennylane.ops import CompositeOp, Conditional, ControlledOp, Evolution, SymbolicOp
from torch import Tensor

from hqnn_forge._engine.errors import UnsupportedError
from hqnn_forge._tensors import is_wrapped


def varies(value: object) -> bool:
    """Whether a parameter differs between rows or carries a gradient."""
    return isinstance(value, Tensor) and (value.requires_grad or is_wrapped(value))


def parameters_of(op: Operator) -> list[Any]:
    """Its `data`, and the tensors that this leaves out, such as an evolved Hamiltonian's."""
    found = list(op.data)
    if not op.hyperparameters and not isinstance(op, CompositeOp):
        return found
    pending = [*op.hyperparameters.values(), *getattr(op, "operands", ())]
    seen = set(map(id, found))
    while pending:
        held = pending.pop()
        if isinstance(held, Operator):
            pending += parameters_of(held)
        elif isinstance(held, list | tuple):
            pending += held
        elif isinstance(held, Tensor) and id(held) not in seen:
            found.append(held)
    return found


def with_replaced(item: Any, replace: Callable[[Any], Any]) -> Any:
    """An operator or a measurement, rebuilt from `replace` of each of its parameters."""
    with qml.QueuingManager.stop_recording():
        values, nesting = qml.pytrees.flatten(item)
        return qml.pytrees.unflatten([replace(value) for value in values], nesting)


def is_given_matrix(op: Operator) -> bool:
    """Such a gate decomposes into angles whose derivatives are wrong at matrices such as 1."""
    if isinstance(op, SymbolicOp):
        return is_given_matrix(op.base)
    return isinstance(op, qml.QubitUnitary)


def parts_of(op: Operator) -> list[Operator]:
    """One step of decomposition."""
    if isinstance(op, Evolution) and len(op.base.pauli_rep or ()) == 1:
        ((word, factor),) = op.base.pauli_rep.items()
        angle = op.param * qml.math.real(factor)
        letters = "".join(word.values())
        return [qml.PauliRot(2 * angle, letters, list(word)) if word else qml.GlobalPhase(angle)]
    if type(op) is ControlledOp and type(op.base) in (qml.RX, qml.RY, qml.RZ):
        return _controlled_rotation(op)
    if not op.has_decomposition:  # if this needs one row's values, the rows run one by one
        raise UnsupportedError(f"the circuit holds {op.name}")
    try:
        return list(op.decomposition())
    except Exception as error:  # its rule needs an array's values
        raise UnsupportedError(f"the circuit holds {op.name}") from error


def _controlled_rotation(op: ControlledOp) -> list[Operator]:
    """Two half turns, which add up only where a controlled Pauli gate reverses the second."""
    kind, wires, half = type(op.base), op.base.wires, op.data[0] / 2
    reversal = qml.Z if kind is qml.RX else qml.X
    flips = [qml.ctrl(reversal(wires), op.control_wires, op.control_values) for _ in range(2)]
    return [kind(half, wires), flips[0], kind(-half, wires), flips[1]]


def decompose(
    operations: Iterable[Operator],
    keep: Callable[[Operator], bool],
    step: Callable[[Operator], list[Operator] | None] = parts_of,
) -> list[Operator]:
    """The operations, each decomposed until `keep` accepts it or `step` gives None."""

    def pieces(op: Operator) -> list[Operator]:
        if isinstance(op, Conditional):
            return [Conditional(op.meas_val, piece) for piece in pieces(op.base)]
        if keep(op) or (parts := step(op)) is None:
            return [op]
        return [piece for part in parts for piece in pieces(part)]

    with qml.QueuingManager.stop_recording():
        return [piece for op in operations for piece in pieces(op)]
