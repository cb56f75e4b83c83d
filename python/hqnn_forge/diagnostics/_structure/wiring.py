"""Where a circuit's gates, weights and measurements sit: for its picture, and its unused wires."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import pennylane as qml
import torch
from pennylane.operation import Operator
from pennylane.ops import Adjoint, Conditional, Controlled, MidMeasure
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._engine import (
    Circuit,
    expendable,
    light_cone,
    own_transforms,
    parameters_of,
    recording_gradients,
)

from .dependence import entries_feeding
from .gates import expanded, is_trainable
from .samples import generic_trial, varied_trials

MAX_DRAWN_GATES = 400
MAX_DRAWN_WIRES = 24
_MARKERS = (qml.Barrier, qml.GlobalPhase, qml.Identity, qml.Snapshot, qml.WireCut)
_END_IN_Z_ROTATION = (qml.RZ, qml.PhaseShift, qml.Rot)


class Wiring:
    """The circuit at generic values, with its templates opened and its small gates whole."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit
        self.trial = generic_trial(circuit, circuit.trainable)
        self._tape = self.trial.tape
        if not set(self._tape.wires) <= set(circuit.wires):  # a transform moves them
            self._tape = self._as_run(self._tape)[0]
        self.gates = _gates(self._tape)

    def _as_run(self, tape: QuantumScript) -> Sequence[QuantumScript]:
        """The tapes that the QNode's transforms make of one."""
        if not (transforms := own_transforms(self.circuit.qnode)):
            return [tape]
        with recording_gradients(), qml.QueuingManager.stop_recording():
            tapes: Sequence[QuantumScript] = transforms([expendable(tape)])[0]
        return tapes

    def unused_wires(self) -> tuple[list[Hashable], list[Hashable]]:
        """The wires that no gate touches, and the others that reach no measurement."""
        trials = [self.trial]
        if self.trial.read_values:  # other values may bring other gates
            trials += varied_trials(self.circuit, self.circuit.trainable)
        tapes = [tape for trial in trials for tape in self._as_run(trial.tape)]
        circuits = [(self.gates if tape is self._tape else _gates(tape), tape) for tape in tapes]
        touched = {wire for gates, _ in circuits for op in gates for wire in op.wires}
        read = set().union(*(_light_cone(gates, self._measured(t)) for gates, t in circuits))
        wires = self.circuit.wires
        return [w for w in wires if w not in touched], [w for w in wires if w in touched - read]

    def final_z_weights(self) -> dict[str, Tensor]:
        """Masks of the weights in a Z rotation that is the last trainable turn of its wire."""
        last = {wire: op for op in self.gates if is_trainable(op) for wire in op.wires}
        return self._feeding(op.data[-1] for op in last.values() if type(op) in _END_IN_Z_ROTATION)

    def opening_z_weights(self) -> dict[str, Tensor]:
        """Masks of the weights in the first angle of a `Rot` that is its wire's first to train."""
        first = {wire: op for op in self.gates[::-1] if is_trainable(op) for wire in op.wires}
        return self._feeding(op.data[0] for op in first.values() if type(op) is qml.Rot)

    def diagram(self, dead: Mapping[str, Tensor]) -> dict[str, Any]:
        """What `plots.circuit` draws, in plain types.

        A gate's ``angles`` has a letter for each parameter: "d" if a dead weight enters it, "w" if
        only other weights do, and "-" if none does. Of a long circuit the end is kept, where dead
        weights gather, and of a wide one the wires around the first that is measured.
        """

        def letter(angle: Any) -> str:
            masks = self._feeding([angle])
            if any((masks[name] & mask).any() for name, mask in dead.items()):
                return "d"
            return "w" if any(mask.any() for mask in masks.values()) else "-"

        wires, measured = self.circuit.wires, self._measured(self._tape)
        middle = next((number for number, wire in enumerate(wires) if wire in measured), 0)
        first = max(min(middle - MAX_DRAWN_WIRES // 2, len(wires) - MAX_DRAWN_WIRES), 0)
        row = {wire: number for number, wire in enumerate(wires[first : first + MAX_DRAWN_WIRES])}
        shown = [op for op in self.gates if len(row) == len(wires) or row.keys() >= set(op.wires)]
        gates = [
            {
                "name": _base_name(op),
                "n_controls": len(op.control_wires) if isinstance(op, Controlled) else 0,
                "wires": [row[wire] for wire in op.wires if wire in row],
                "angles": "".join(map(letter, parameters_of(op))),
            }
            for op in shown[-MAX_DRAWN_GATES:]
        ]
        return {
            "wires": list(map(str, row)),
            "measured": [number for wire, number in row.items() if wire in measured],
            "gates": [gate for gate in gates if gate["wires"]],
            "n_earlier_gates": len(shown) - len(gates),
            "n_other_wires": len(wires) - len(row),
            "n_weights": sum(mask.numel() for mask in dead.values()),
            "n_dead": sum(int(mask.sum()) for mask in dead.values()),
        }

    def _measured(self, tape: QuantumScript) -> set[Hashable]:
        return {wire for m in tape.measurements for wire in m.wires or self.circuit.wires}

    def _feeding(self, angles: Iterable[Any]) -> dict[str, Tensor]:
        values = [a for a in angles if isinstance(a, Tensor) and a.requires_grad]
        weights = {name: self.trial.weights[name] for name in self.circuit.trainable}
        if not (values and weights):
            return {name: torch.zeros(w.shape, dtype=torch.bool) for name, w in weights.items()}
        with recording_gradients():
            return dict(zip(weights, entries_feeding(values, [*weights.values()]), strict=True))


def _gates(tape: QuantumScript) -> list[Operator]:
    def stays_whole(op: Operator) -> bool:
        small = len(op.wires) <= 2 and type(op).__module__.startswith("pennylane.ops")
        return isinstance(op, qml.StatePrep | qml.Toffoli) or (
            small and not isinstance(op, qml.ops.Prod)
        )

    with recording_gradients():
        gates = expanded(tape.operations, stays_whole, any_weights=True)
        return [op for op in gates if not isinstance(op, _MARKERS)]


def _base_name(op: Operator) -> str:
    if isinstance(op, Adjoint):
        return f"{_base_name(op.base)}†"
    return _base_name(op.base) if isinstance(op, Conditional | Controlled) else str(op.name)


def _light_cone(gates: list[Operator], measured: set[Hashable]) -> set[Hashable]:
    """The wires from which a chain of gates leads to a measurement."""
    # A measurement midway can act on any wire, through a condition or by postselection.
    cone = measured | {wire for op in gates if isinstance(op, MidMeasure) for wire in op.wires}
    return cone.union(*(op.wires for op in light_cone(reversed(gates), set(cone))))
