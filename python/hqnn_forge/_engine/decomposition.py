"""Decomposes PennyLane's operators, also where its own rules fail on tensors."""

from collections.abc import Callable, Iterable

import pennylane as qml
from pennylane.operation import Operator
from pennylane.ops import Conditional, Evolution


class UnsupportedError(Exception):
    """The path that was tried cannot run this circuit."""


def parts_of(op: Operator) -> list[Operator]:
    """One step of decomposition."""
    if isinstance(op, Evolution) and len(op.base.pauli_rep or ()) == 1:
        ((word, factor),) = op.base.pauli_rep.items()
        angle = op.param * qml.math.real(factor)
        letters = "".join(word.values())
        return [qml.PauliRot(2 * angle, letters, list(word)) if word else qml.GlobalPhase(angle)]
    try:
        return list(op.decomposition())
    except Exception as error:  # it has no rule, or one that needs an array's values
        raise UnsupportedError(f"the circuit holds {op.name}") from error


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
