"""Decomposes PennyLane's operators, and tells what kind each is for the inert count."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pennylane as qml
from pennylane.measurements import CountsMP, MeasurementProcess, ProbabilityMP, SampleMP
from pennylane.operation import Operator
from pennylane.ops import MidMeasure, PauliMeasure
from pennylane.ops.op_math import CompositeOp, Exp, SProd, Sum, SymbolicOp
from torch import Tensor

from hqnn_forge._core import Content, GateKind
from hqnn_forge._engine import UnsupportedError, decompose, parameters_of, parts_of, with_replaced

from .value_reads import ValueReads

#: The gates that circuits are decomposed to before they are counted or drawn. A `MultiRZ` on more
#: than two wires is decomposed further, into its ladder of CNOTs.
LOGICAL_GATE_SET: frozenset[str] = frozenset(
    {"Hadamard", "RX", "RY", "RZ", "Rot", "PhaseShift", "CNOT", "CZ", "MultiRZ"}
)
MAX_MATRIX_WIRES = 6

_USUAL_KINDS = {
    qml.CNOT: GateKind.CNOT,
    **dict.fromkeys([qml.RX, qml.RY, qml.Hadamard], GateKind.MIXING),
    **dict.fromkeys([qml.RZ, qml.PhaseShift, qml.MultiRZ, qml.CZ], GateKind.DIAGONAL),
}
_MAY_CHANGE_TRACE = (MidMeasure, PauliMeasure, qml.Projector, qml.Hermitian, Sum, SProd)


def is_trainable(op: Operator) -> bool:
    return any(map(qml.math.requires_grad, parameters_of(op)))


def expanded(
    operations: Iterable[Operator], keep: Callable[[Operator], bool], *, any_weights: bool = False
) -> list[Operator]:
    """The operations, each decomposed until `keep` accepts it or it has no decomposition.

    With `any_weights`, a trainable gate also stays whole if its decomposition looks at the values
    of its parameters, as that of a matrix does, and so may hold for the present weights only.
    """
    return decompose(operations, keep, lambda op: _parts(op, any_weights and is_trainable(op)))


def _parts(op: Operator, without_reading: bool) -> list[Operator] | None:
    """PennyLane has several rules that fail on tensors but not on arrays."""
    if isinstance(op, qml.GlobalPhase):  # which would decompose to nothing
        return None
    with suppress(UnsupportedError), ValueReads() as reads:
        parts = parts_of(op)
        return None if without_reading and reads.seen else parts
    if without_reading or not any(isinstance(p, Tensor) for p in parameters_of(op)):
        return None
    with suppress(UnsupportedError):
        return parts_of(with_replaced(op, lambda value: qml.math.unwrap([value])[0]))
    return None


def gate_kind(op: Operator) -> GateKind:
    if (usual := _USUAL_KINDS.get(type(op))) is not None:
        return usual
    if _may_change_trace(op):
        return GateKind.MEASUREMENT
    return GateKind.DIAGONAL if _is_diagonal_gate(op) else GateKind.MIXING


def _may_change_trace(op: Operator) -> bool:
    """Whether it can act on other wires than its own, as postselection does when entangled."""
    if isinstance(op, Exp):
        return bool(qml.math.real(op.coeff) != 0) or not op.base.is_verified_hermitian
    if isinstance(op, _MAY_CHANGE_TRACE):
        return True
    if isinstance(op, CompositeOp):
        return any(map(_may_change_trace, op.operands))
    return isinstance(op, SymbolicOp) and _may_change_trace(op.base)


def _is_diagonal_gate(op: Operator) -> bool:
    if isinstance(op, Exp):
        return _is_diagonal_observable(op.base)
    if isinstance(op, SymbolicOp):
        return _is_diagonal_gate(op.base)
    if op.has_generator:
        return _is_diagonal_observable(op.generator())
    return not parameters_of(op) and _has_diagonal_matrix(op)


def _is_diagonal_observable(observable: Operator) -> bool:
    if observable.pauli_rep is not None:
        return all(letter in "IZ" for word in observable.pauli_rep for letter in word.values())
    # A trainable matrix that is diagonal now need not stay so.
    return not is_trainable(observable) and _has_diagonal_matrix(observable)


def _has_diagonal_matrix(op: Operator) -> bool:
    if len(op.wires) > MAX_MATRIX_WIRES or not op.has_matrix:
        return False
    matrix = qml.math.toarray(op.matrix())
    return bool(np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()))


def measured_content(measurement: MeasurementProcess) -> Content:
    """What a final measurement holds on each of its wires."""
    if measurement.obs is not None:
        diagonal = _is_diagonal_observable(measurement.obs)
    else:
        diagonal = isinstance(measurement, ProbabilityMP | SampleMP | CountsMP)
    return Content.DIAGONAL if diagonal else Content.ANY
