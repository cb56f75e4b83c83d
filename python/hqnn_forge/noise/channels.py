"""The channels on offer, and a circuit's exact simulation under one of them."""

import math
import numbers
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import pennylane as qml
from pennylane.tape import QuantumScript
from torch import Tensor

from hqnn_forge._checks import check_choice
from hqnn_forge._engine import own_transforms

_OPERATIONS = {
    "depolarizing": qml.DepolarizingChannel,
    "amplitude_damping": qml.AmplitudeDamping,
    "bit_flip": qml.BitFlip,
    "phase_damping": qml.PhaseDamping,
    "phase_flip": qml.PhaseFlip,
}
_FULLY_DEPOLARIZING = 0.75


@dataclass(frozen=True)
class Noise:
    """One channel of strength `p`, after every gate ("all") or before measurement ("end")."""

    p: float
    position: str
    channel: str

    @classmethod
    def checked(cls, p: Any, position: str, channel: str, *, prefix: str = "") -> "Noise":
        """With `prefix`, errors name a layer's arguments, such as ``noise_position``."""
        check_choice(f"{prefix}position", position, ("all", "end"))
        check_choice(f"{prefix}channel", channel, _OPERATIONS)
        most = _FULLY_DEPOLARIZING if channel == "depolarizing" else 1
        if not is_probability(p) or p > most:
            name = f"{prefix}level" if prefix else "p"
            raise ValueError(f"{name} must be in [0, {most}] for {channel} noise, got {p!r}")
        return cls(float(p), position, channel)

    def pauli_chances(self) -> tuple[float, float, float]:
        """The chances of X, Y and Z in the mixture of Pauli gates that equals the channel."""
        match self.channel:
            case "depolarizing":
                return self.p / 3, self.p / 3, self.p / 3
            case "bit_flip":
                return self.p, 0, 0
            case "phase_flip":
                return 0, 0, self.p
            case "phase_damping":
                return 0, 0, (1 - math.sqrt(1 - self.p)) / 2
        raise ValueError(
            f"noise_channel={self.channel!r} is no mixture of Pauli gates, "
            "so it needs noise_method='density'"
        )

    def added_to(self, qnode: qml.QNode) -> qml.QNode:
        """A new, exact QNode on default.mixed: the circuit of `qnode` with these channels."""
        device = qnode.device
        if device.name != "default.mixed":  # such a device is kept, with any noise of its own
            device = qml.device("default.mixed", wires=device.wires, seed=None)
        mixed = qml.QNode(qnode.func, device, interface="torch", diff_method="backprop", shots=None)
        mixed.compile_pipeline.extend(own_transforms(qnode))
        if self.position == "end" and device.wires:
            mixed = _touching(mixed, device.wires.labels)
        return qml.noise.insert(mixed, _OPERATIONS[self.channel], self.p, self.position)


@qml.transform  # type: ignore[untyped-decorator]
def _touching(tape: QuantumScript, wires: Sequence[Hashable]) -> tuple[list[QuantumScript], Any]:
    """`insert` puts channels only on the wires that a tape names, and ``probs()`` names none."""
    idle = [qml.Identity(wire) for wire in wires if wire not in tape.wires]
    return [tape.copy(operations=[*tape.operations, *idle])], lambda results: results[0]


def is_probability(value: Any) -> bool:
    number = value.item() if isinstance(value, Tensor) and value.ndim == 0 else value
    return isinstance(number, numbers.Real) and 0 <= float(number) <= 1
