"""A tape, split into its angles and a key for everything else."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.measurements import MeasurementProcess
from pennylane.operation import Channel, Operator
from pennylane.ops import CompositeOp, SProd, Sum, SymbolicOp
from pennylane.tape import QuantumScript
from pennylane.wires import Wires
from torch import Tensor

from hqnn_forge._checks import to_numpy
from hqnn_forge._engine.program.gates import NATIVE

from .decomposition import varies

_ATOMS = frozenset([type(None), bool, int, float, complex, str, range])


def loaded_state(tape: QuantumScript) -> Operator | None:
    """A leading state preparation, which the engine loads in place of running gates."""
    first = tape.operations[0] if tape.operations else None
    return first if isinstance(first, qml.StatePrep) and not first.is_sparse else None


class Outline:
    """Two tapes with one `key` differ only in `tensors`, `numbers` and a loaded state.

    Attributes
    ----------
    tensors, numbers
        The tensors that hold angles, and the other angles of gates that need no decomposition.
    constants
        The ids of the tensors whose values are part of the key.
    is_complete
        False if the tape holds something that the key cannot describe, such as the user's own
        operator, whose decomposition may read anything.
    is_random
        Whether a template draws its gates anew at each decomposition.
    """

    def __init__(self, tape: QuantumScript) -> None:
        self.tape = tape
        self.tensors: list[Tensor] = []
        self.numbers: list[Any] = []
        self.constants: set[int] = set()
        self.is_complete, self.is_random = True, False
        self._positions: dict[int, int] = {}
        operations, parts = tape.operations, list[object]()
        if state := loaded_state(tape):
            operations = operations[1:]
            parts += state.wires.labels, tuple(state.data[0].shape)
        for op in operations:
            if type(op) in NATIVE:
                parts += type(op), op.wires.labels, *map(self._angle, op.data)
            else:
                parts.append(self._describe(op, True))
        self.key = (*parts, *map(self._measurement, tape.measurements))

    def _angle(self, value: Any) -> object:
        if isinstance(value, Tensor):
            return self._tensor(value)
        self.numbers.append(value)
        return getattr(value, "shape", ())

    def _tensor(self, value: Tensor) -> object:
        position = self._positions.setdefault(id(value), len(self.tensors))
        if position == len(self.tensors):
            self.tensors.append(value)
        return position, value.shape, value.dtype

    def _measurement(self, m: MeasurementProcess) -> object:
        if m.obs is None:
            return type(m), m.wires.labels
        if type(m.obs) in NATIVE:  # a Pauli matrix, the usual case
            return type(m), type(m.obs), m.obs.wires.labels
        return type(m), self._describe(m.obs, False)

    def _describe(self, value: Any, holds_angles: bool) -> object:
        kind = type(value)
        if kind in _ATOMS:
            return kind, value
        if kind is tuple or kind is list:
            return tuple([self._describe(item, holds_angles) for item in value])
        if isinstance(value, Tensor):
            if holds_angles and value.is_floating_point() and id(value) not in self.constants:
                return self._tensor(value)
            self.constants.add(id(value))
        elif isinstance(value, type):
            self.is_complete &= _traits(value).is_pennylanes
            return value
        elif isinstance(value, Operator):
            return self._operator(value, holds_angles)
        elif kind is Wires:
            return kind, value.labels
        elif isinstance(value, np.generic):
            return kind, value
        if isinstance(value, Tensor | np.ndarray) and not varies(value):
            array = to_numpy(value)
            return array.dtype.str, array.shape, array.tobytes()
        self.is_complete = False
        return kind

    def _operator(self, op: Operator, holds_angles: bool) -> object:
        traits, settings = _traits(op.__class__), op.hyperparameters
        self.is_random |= settings.get("seed", 0) is None
        self.is_complete &= traits.is_pennylanes and traits.follows_rule and not self.is_random
        holds_angles &= traits.holds_angles
        # The data comes last, as it repeats that of the operators within.
        held = [*settings.values(), *(op.operands if traits.has_operands else ()), *op.data]
        return type(op), op.wires.labels, *[self._describe(item, holds_angles) for item in held]


class _Traits(NamedTuple):
    is_pennylanes: bool
    follows_rule: bool  # its decomposition is a function of its data, wires and settings alone
    holds_angles: bool
    has_operands: bool


@functools.lru_cache(maxsize=1024)
def _traits(kind: Any) -> _Traits:
    return _Traits(
        kind.__module__.startswith("pennylane.") and issubclass(kind, Operator),
        getattr(kind, "decomposition", None) is Operator.decomposition
        or issubclass(kind, SymbolicOp | CompositeOp | qml.TrotterProduct),
        not issubclass(kind, qml.QubitUnitary | qml.DiagonalQubitUnitary | Channel | SProd | Sum),
        issubclass(kind, CompositeOp),
    )
