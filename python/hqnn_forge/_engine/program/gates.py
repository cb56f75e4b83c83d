"""The gates that a program may hold, and their form on a density matrix."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.operation import Operator

from hqnn_forge._engine.errors import UnsupportedError

from .paulis import letters_by_bit
from .program import Gate, Program

_AS_MATRICES = "Hadamard PauliX PauliY PauliZ S SX T"
# The core knows these by name.
_NAMED = """CNOT CSWAP CY CZ SWAP Toffoli RX RY RZ Rot PhaseShift GlobalPhase CRX CRY CRZ MultiRZ
    ControlledPhaseShift IsingXX IsingXY IsingYY IsingZZ SingleExcitation DoubleExcitation"""
NATIVE = {getattr(qml, name): name for name in f"{_AS_MATRICES} {_NAMED}".split()}


class Step(NamedTuple):
    """A gate without its angles."""

    name: str
    wires: tuple[int, ...]
    inverse: bool = False
    matrix: bytes | None = None
    is_channel: bool = False


@functools.lru_cache(maxsize=128)
def on_both_sides(steps: tuple[Step, ...], n_qubits: int) -> tuple[Step, ...]:
    """ρ → U ρ U† as U on the wires of its rows and conj(U) on those of its columns."""
    doubled = []
    for step in steps:
        columns = tuple(wire + n_qubits for wire in step.wires)
        if step.is_channel:
            doubled.append(step._replace(wires=step.wires + columns))
            continue
        for part in _one_angle_steps(step):
            doubled += [part, _conjugate(part)._replace(wires=columns)]
    return tuple(doubled)


@functools.lru_cache(maxsize=1024)
def _conjugate(step: Step) -> Step:
    if step.matrix is not None:
        return step._replace(matrix=np.frombuffer(step.matrix, np.complex128).conj().tobytes())
    kind = getattr(qml, step.name)
    with qml.QueuingManager.stop_recording():
        matrix = qml.matrix(kind(*[0.7] * kind.num_params, wires=range(len(step.wires))))
    if np.allclose(matrix.imag, 0):
        return step
    if np.allclose(matrix, matrix.T):
        return step._replace(inverse=not step.inverse)
    return Step(step.name, step.wires, matrix=matrix.conj().tobytes())  # Y or CY, its own inverse


def _one_angle_steps(step: Step) -> list[Step]:
    is_rot = step.name == "Rot" and step.matrix is None
    return [Step(name, step.wires) for name in ("RZ", "RY", "RZ")] if is_rot else [step]


def as_operation(gate: Gate, angles: Sequence[Any]) -> Operator:
    """A program's gate with angles, in PennyLane again."""
    op = getattr(qml, gate.name)(*(angles[slot] for slot in gate.slots), wires=gate.wires)
    return qml.adjoint(op, lazy=False) if gate.inverse else op


def word_masks(word: Mapping[Any, str], index: Any, n_qubits: int) -> tuple[int, int]:
    """A Pauli word as masks of its X and Z parts; `index` maps its wires to positions."""
    bits = [(1 << (n_qubits - 1 - index[wire]), letter) for wire, letter in word.items()]
    return sum(b for b, p in bits if p in "XY"), sum(b for b, p in bits if p in "ZY")


def word_letters(masks: tuple[int, int], n_qubits: int) -> dict[int, str]:
    """The reverse of `word_masks`, by the wires' positions."""
    return {n_qubits - 1 - bit: letter for bit, letter in letters_by_bit(*masks)}


@functools.lru_cache(maxsize=128)
def compile_steps(steps: tuple[Step, ...], n_qubits: int, mixed: bool = False) -> Program:
    gates, n_slots = [], 0
    for step in steps:
        if step.is_channel:
            gates.append(Gate("Channel", step.wires, matrix=_entries(step), label=step.name))
        elif step.matrix is not None:
            gates.append(_given_matrix(step))
        elif step.name in _AS_MATRICES.split():
            matrix = getattr(qml, step.name).compute_matrix().astype(np.complex128)
            matrix = matrix.conj().T if step.inverse else matrix
            gates.append(Gate("Unitary", step.wires, matrix=matrix.ravel(), label=step.name))
        else:
            slots = range(n_slots, n_slots + getattr(qml, step.name).num_params)
            gates.append(Gate(step.name, step.wires, step.inverse, slots=slots))
            n_slots = slots.stop
    return Program(n_qubits, mixed, n_slots, gates)


def _entries(step: Step) -> Any:
    assert step.matrix is not None
    return np.frombuffer(step.matrix, np.complex128)


def _given_matrix(step: Step) -> Gate:
    """The derivatives undo a unitary by its adjoint, which is not exact for a rounded one."""
    size = 2 ** len(step.wires)
    matrix = _entries(step).reshape(-1, size)
    error = np.abs(matrix @ matrix.conj().T - np.eye(size)).max() if len(matrix) == size else 1
    if not error < 1e-5:
        raise UnsupportedError(f"{step.name} is not one unitary matrix")
    name = "Unitary" if error < 1e-14 else "Channel"
    return Gate(name, step.wires, matrix=matrix.ravel(), label=step.name)
