"""Decomposes PennyLane's operators, also where its own rules fail on tensors."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import Any

import pennylane as qml
import torch
from pennylane.operation import Operator
from pennylane.ops import (
    Adjoint,
    CompositeOp,
    Conditional,
    Controlled,
    ControlledOp,
    Evolution,
    Exp,
    SymbolicOp,
)
from torch import Tensor

from hqnn_forge._engine.errors import UnsupportedError
from hqnn_forge._tensors import all_rows_of, is_wrapped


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
    has_tensors = any(isinstance(p, Tensor) for p in parameters_of(op))
    if isinstance(op, Evolution) or (isinstance(op, Exp) and has_tensors):
        return _pauli_rotations(op)
    if isinstance(op, Adjoint) and (isinstance(op.base, Exp) or not op.base.has_adjoint):
        return [Adjoint(part) for part in reversed(parts_of(op.base))]
    if isinstance(op, Controlled) and not op.control_wires:  # as from a one-wire FlipSign
        return [op.base]
    if type(op) is ControlledOp and type(op.base) in (qml.RX, qml.RY, qml.RZ):
        return _controlled_rotation(op)
    if type(op) in (Controlled, ControlledOp) and _is_controlled_by_parts(op.base, has_tensors):
        return [qml.ctrl(part, op.control_wires, op.control_values) for part in parts_of(op.base)]
    if not op.has_decomposition:  # if this needs one row's values, the rows run one by one
        raise UnsupportedError(f"the circuit holds {op.name}")
    try:
        return list(op.decomposition())
    except Exception as error:  # its rule needs an array's values
        raise UnsupportedError(f"the circuit holds {op.name}") from error


def _is_controlled_by_parts(base: Operator, has_tensors: bool) -> bool:
    """PennyLane's rule would take angles from the values of its matrix, and lose their gradient."""
    if isinstance(base, qml.GlobalPhase) or is_given_matrix(base):
        return False
    return has_tensors or (isinstance(base, Evolution) and len(base.base.pauli_rep or ()) == 1)


def _pauli_rotations(op: Exp) -> list[Operator]:
    """exp(c Σ a P), if the words commute. PennyLane's own rule writes to c, and detaches it."""
    terms = list((op.base.pauli_rep or {}).items())
    if not terms or not all(a.commutes_with(b) for (a, _), (b, _) in combinations(terms, 2)):
        raise UnsupportedError(f"the circuit holds {op.name}")
    gates = []
    for word, factor in terms:
        if isinstance(op, Evolution):
            angle = op.param * qml.math.real(factor)
        else:
            angle = _real(op, 1j * op.coeff * factor)
        letters = "".join(word.values())
        gates += [qml.PauliRot(2 * angle, letters, list(word)) if word else qml.GlobalPhase(angle)]
    return gates


def _real(op: Exp, angle: Tensor) -> Tensor:
    with torch._C.DisableTorchFunction(), all_rows_of(angle) as values:
        is_real = not values.imag.any()
    if not (is_real and (not isinstance(op.coeff, Tensor) or op.coeff.is_complex())):
        raise UnsupportedError(f"the circuit holds {op.name}, which is not unitary")
    return angle.real


def _controlled_rotation(op: ControlledOp) -> list[Operator]:
    """Two half turns, which add up only where a controlled Pauli gate reverses the second."""
    kind, wires, half = type(op.base), op.base.wires, op.data[0] / 2
    reversal = qml.Z if kind is qml.RX else qml.X
    flips = [qml.ctrl(reversal(wires), op.control_wires, op.control_values) for _ in range(2)]
    return [kind(half, wires), flips[0], kind(-half, wires), flips[1]]


def decompose(
    operations: Iterable[Operator],
    keep: Callable[[Operator], bool],
    step: Callable[[Operator], Sequence[Operator] | None] = parts_of,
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
