"""Prints a digest of a circuit of every gate. It needs only NumPy, so it is quick to emulate."""

import numpy as np

from hqnn_forge import _core

N_QUBITS = 6
FIXED = {"CNOT": 2, "CY": 2, "CZ": 2, "SWAP": 2, "Toffoli": 3, "CSWAP": 3}
WITH_ANGLE = dict.fromkeys(["RX", "RY", "RZ", "PhaseShift", "GlobalPhase"], 1)
WITH_ANGLE |= dict.fromkeys(["CRX", "CRY", "CRZ", "ControlledPhaseShift", "SingleExcitation"], 2)
WITH_ANGLE |= dict.fromkeys(["IsingXX", "IsingXY", "IsingYY", "IsingZZ"], 2)
WITH_ANGLE |= {"MultiRZ": 3, "DoubleExcitation": 4}


def digest():
    """The Jacobian of two words, with each gate on every stretch of wires."""
    rng, gates, n_slots = np.random.default_rng(0), [], 0
    for first in range(N_QUBITS):
        wires = [(first + k) % N_QUBITS for k in range(4)]
        for name, n_wires in WITH_ANGLE.items():
            gates.append((name, wires[:n_wires], False, None, [n_slots]))
            gates.append(("CNOT", wires[1::-1], False, None, []))
            n_slots += 1
        gates += [(name, wires[:n_wires], False, None, []) for name, n_wires in FIXED.items()]
        for n_wires in (1, 2, 3):
            shift = np.roll(1j * np.eye(2**n_wires), 1, axis=0)
            gates.append(("Unitary", wires[:n_wires], False, shift, []))
    slots, jacobian = np.arange(n_slots), np.zeros((3, 2, n_slots))
    _core.Program(N_QUBITS, False, n_slots, gates).run(
        3,
        [rng.uniform(-3, 3, (3, n_slots))],
        np.stack([0 * slots, slots], axis=1),
        None,
        words=[(0, 1), (5, 6)],
        seeds=np.eye(2)[None],
        targets=slots,
        jacobian=jacobian,
    )
    return np.square(jacobian).sum()


if __name__ == "__main__":
    print(_core.instruction_set(), f"{digest():.9f}")
