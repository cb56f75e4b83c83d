"""Turns PennyLane's operations into a program, and says what feeds each of its angles."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.operation import Channel, Operator
from pennylane.ops import Adjoint, MidMeasure, PauliMeasure
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._checks import to_numpy
from hqnn_forge._engine.errors import UnsupportedError
from hqnn_forge._engine.program.channels import superoperator
from hqnn_forge._engine.program.gates import NATIVE, Step, compile_steps, on_both_sides
from hqnn_forge._engine.program.program import Program

from .decomposition import decompose, is_given_matrix, parameters_of, parts_of, varies
from .outline import loaded_state

MAX_MATRIX_WIRES = 3


class Angle(NamedTuple):
    """A tensor or a constant. `is_written` if its gate itself stands on the tape."""

    value: Any
    is_written: bool


def lower(tape: QuantumScript, index: Mapping[Hashable, int]) -> tuple[Program, list[Angle]]:
    """The program of the gates after any loaded state, and its angles in order.

    Under noise each angle has two slots, for the rows and the columns of the density matrix.
    """
    if any(isinstance(op, MidMeasure | PauliMeasure) for op in tape.operations):
        raise UnsupportedError("the circuit measures midway")
    if any(varies(p) for m in tape.measurements if m.obs is not None for p in m.obs.data):
        raise UnsupportedError("an observable depends on weights or inputs")
    steps, angles = [], []
    for written in tape.operations[1 if loaded_state(tape) else 0 :]:
        is_native = type(written) in NATIVE
        for op in [written] if is_native else decompose([written], _runs_whole, _parts):
            steps.append(_step(op, tuple([index[wire] for wire in op.wires.labels])))
            if steps[-1].matrix is None:
                angles += [Angle(_checked(op, value), is_native) for value in op.data]
    if any(step.is_channel for step in steps):
        return compile_steps(on_both_sides(tuple(steps), len(index)), 2 * len(index), True), angles
    return compile_steps(tuple(steps), len(index)), angles


def _unwrap(op: Operator) -> tuple[Operator, bool]:
    """The operation, or the native one-angle or fixed gate that it is the inverse of."""
    if isinstance(op, Adjoint) and type(op.base) in NATIVE and len(op.data) < 2:
        return op.base, True
    return op, False


def _runs_whole(op: Operator) -> bool:
    if type(_unwrap(op)[0]) in NATIVE:
        return True
    parameters = parameters_of(op)
    if isinstance(op, Channel) or is_given_matrix(op):
        if any(map(varies, parameters)):
            raise UnsupportedError(f"the matrix of {op.name} depends on weights or inputs")
    elif any(varies(p) or (isinstance(p, Tensor) and p.is_floating_point()) for p in parameters):
        return False
    small = 0 < len(op.wires) <= MAX_MATRIX_WIRES and not isinstance(op, qml.Identity)
    if isinstance(op, Channel):
        return small
    given = isinstance(op, qml.QubitUnitary) or not op.has_decomposition
    return bool((small or given) and op.has_matrix and op.batch_size is None)


def _parts(op: Operator) -> Sequence[Operator] | None:
    """None for a constant gate that has a matrix but no rule."""
    try:
        return parts_of(op)
    except UnsupportedError:
        if any(map(varies, parameters_of(op))) or not op.has_matrix or op.batch_size:
            raise
        return None


def _step(op: Operator, wires: tuple[int, ...]) -> Step:
    gate, inverse = _unwrap(op)
    if name := NATIVE.get(type(gate)):
        return Step(name, (0,) if name == "GlobalPhase" else wires, inverse)
    if isinstance(op, Channel):
        return Step(op.name, wires, matrix=superoperator(op).tobytes(), is_channel=True)
    return Step(op.name, wires, matrix=to_numpy(op.matrix()).astype(np.complex128).tobytes())


def _checked(op: Operator, angle: Any) -> Any:
    if angle.is_complex() if isinstance(angle, Tensor) else np.iscomplexobj(angle):
        raise UnsupportedError(f"an angle of {op.name} is not a real number")
    return angle
