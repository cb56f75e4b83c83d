"""The gates that a program may hold, their Pauli generators, and their order for derivatives."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.operation import Operator

from hqnn_forge._engine.errors import UnsupportedError

from .channels import one_wire_factors
from .program import Gate, Program, Term

# Each has a method of the same name on Lightning's state vector. The words of a generator commute.
_FIXED = "CNOT CSWAP CY CZ Hadamard PauliX PauliY PauliZ S SWAP SX T Toffoli"
_GENERATED = """RX RY RZ PhaseShift GlobalPhase CRX CRY CRZ ControlledPhaseShift MultiRZ IsingXX
    IsingXY IsingYY IsingZZ SingleExcitation DoubleExcitation"""
NATIVE = {getattr(qml, name): name for name in f"{_FIXED} {_GENERATED} Rot".split()}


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
            doubled += _channel_steps(step._replace(wires=step.wires + columns))
            continue
        for part in _one_angle_steps(step):
            doubled += [part, _conjugate(part)._replace(wires=columns)]
    return tuple(doubled)


@functools.lru_cache(maxsize=128)
def _channel_steps(step: Step) -> list[Step]:
    factors = one_wire_factors(_entries(step).reshape(4, 4)) if len(step.wires) == 2 else None
    steps = []
    for matrix, places in factors or ():
        wires = tuple(step.wires[place] for place in places)
        part = Step("CNOT", wires)
        steps.append(
            part if matrix is None else step._replace(wires=wires, matrix=matrix.tobytes())
        )
    return steps or [step]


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
    """A program's gate in PennyLane again."""
    if gate.matrix is not None:
        return qml.QubitUnitary(gate.matrix.reshape(2 ** len(gate.wires), -1).copy(), gate.wires)
    op = getattr(qml, gate.method)(*(angles[slot] for slot in gate.slots), wires=gate.wires)
    return qml.adjoint(op, lazy=False) if gate.inverse else op


def word_masks(word: Mapping[Any, str], index: Any, n_qubits: int) -> tuple[int, int]:
    """A Pauli word as masks of its X and Z parts; `index` maps its wires to positions."""
    bits = [(1 << (n_qubits - 1 - index[wire]), letter) for wire, letter in word.items()]
    return sum(b for b, p in bits if p in "XY"), sum(b for b, p in bits if p in "ZY")


@functools.cache
def _generator(name: str, n_wires: int) -> list[tuple[Any, float]]:
    """The Pauli words P and coefficients c with gate(t) = exp(i t Σ c P)."""
    with qml.QueuingManager.stop_recording():
        generator = getattr(qml, name)(0.0, wires=range(n_wires)).generator()
        sentence = generator.pauli_rep or qml.pauli_decompose(
            qml.matrix(generator, wire_order=range(n_wires)), pauli=True
        )
    return [(word, float(np.real(c))) for word, c in sentence.items() if c != 0]


@functools.lru_cache(maxsize=128)
def compile_steps(steps: tuple[Step, ...], n_qubits: int, mixed: bool = False) -> Program:
    terms: list[Term] = []
    n_slots = 0

    def single(step: Step) -> Gate:
        nonlocal n_slots
        if step.matrix is not None:
            return Gate("applyMatrix", step.wires, matrix=_entries(step))
        if step.name in _FIXED.split():
            return Gate(step.name, step.wires, step.inverse)
        start, sign = len(terms), -1 if step.inverse else 1
        for word, coefficient in _generator(step.name, len(step.wires)):
            terms.append(Term(n_slots, sign * coefficient, *word_masks(word, step.wires, n_qubits)))
        n_slots += 1
        return Gate(
            step.name, step.wires, step.inverse, None, [n_slots - 1], range(start, len(terms))
        )

    gates = []
    for step in steps:
        parts = [single(part) for part in _one_angle_steps(step)]
        if len(parts) > 1:
            slots, own_terms = [g.slots[0] for g in parts], [g.terms[0] for g in parts]
            gates.append(Gate("Rot", step.wires, False, None, slots, own_terms))
        else:
            gates += parts
    stages = _stages(gates, terms, n_qubits)
    return Program(n_qubits, mixed, n_slots, terms, gates, stages)


def _entries(step: Step) -> Any:
    assert step.matrix is not None
    entries, size = np.frombuffer(step.matrix, np.complex128), 2 ** len(step.wires)
    if step.is_channel:
        return entries
    matrix = entries.reshape(-1, size)
    # The derivatives undo each gate by its conjugate transpose.
    if len(matrix) != size or not np.allclose(matrix @ matrix.conj().T, np.eye(size), atol=1e-6):
        raise UnsupportedError(f"{step.name} is not one unitary matrix")
    return entries


def _stages(gates: list[Gate], terms: list[Term], n_qubits: int) -> list[list[Gate]]:
    """The gates, last first, in few stages whose derivatives need one reading of the states."""
    stages: list[list[Gate]] = []
    level = [0] * n_qubits
    # The Pauli letters that the gates in each wire's latest stage apply to it. Gates that agree on
    # one letter for each wire that they share commute.
    letters: list[set[int]] = [set() for _ in range(n_qubits)]
    for gate in reversed(gates):
        own = {}
        for wire in gate.wires:
            bit = n_qubits - 1 - wire
            found = {(terms[t].x >> bit & 1) + 2 * (terms[t].z >> bit & 1) for t in gate.terms}
            own[wire] = found - {0} if gate.terms else {1, 2, 3}
        stage = max(level[wire] for wire in gate.wires)
        met = [wire for wire in gate.wires if level[wire] == stage and letters[wire]]
        if gate.terms and any(len(letters[wire] | own[wire]) > 1 for wire in met):
            stage += 1
        for wire in gate.wires:
            letters[wire] = own[wire] | (letters[wire] if level[wire] == stage else set())
            level[wire] = stage
        if stage == len(stages):
            stages.append([])
        stages[stage].append(gate)
    return stages
