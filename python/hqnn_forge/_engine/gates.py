"""Turns PennyLane operations into a program of Lightning calls."""

import functools
import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.operation import Operator
from pennylane.ops import MidMeasure, PauliMeasure
from pennylane.ops.op_math import Adjoint
from pennylane.tape import QuantumScript

from .._checks import to_numpy
from .decomposition import UnsupportedError, decompose
from .program import Gate, Job, Program, Term
from .tracing import Column, Trace, varies

# Each has a method of the same name on Lightning's state vector. The words of a generator commute.
_FIXED = "CNOT CSWAP CY CZ Hadamard PauliX PauliY PauliZ S SWAP SX T Toffoli"
_GENERATED = """RX RY RZ PhaseShift GlobalPhase CRX CRY CRZ ControlledPhaseShift MultiRZ IsingXX
    IsingXY IsingYY IsingZZ SingleExcitation DoubleExcitation"""
NATIVE = {getattr(qml, name): name for name in f"{_FIXED} {_GENERATED} Rot".split()}
MAX_MATRIX_WIRES = 3


class Step(NamedTuple):
    """A gate without its angles."""

    name: str
    wires: tuple[int, ...]
    inverse: bool = False
    matrix: bytes | None = None


def _unwrap(op: Operator) -> tuple[Operator, bool]:
    """The operation, or the native one-angle or fixed gate that it is the inverse of."""
    if isinstance(op, Adjoint) and type(op.base) in NATIVE and len(op.data) < 2:
        return op.base, True
    return op, False


def _runs_whole(op: Operator) -> bool:
    if type(op) in NATIVE or type(_unwrap(op)[0]) in NATIVE:
        return True
    small = 0 < len(op.wires) <= MAX_MATRIX_WIRES and not isinstance(op, qml.Identity)
    given = isinstance(op, qml.QubitUnitary) or not op.has_decomposition
    return bool((small or given) and op.has_matrix and not any(map(varies, op.data)))


def lightning_operations(tape: QuantumScript) -> list[Operator]:
    """The tape's operations as those that Lightning runs, after any leading state preparation."""
    operations = list(tape.operations)
    if any(isinstance(op, MidMeasure | PauliMeasure) for op in operations):
        raise UnsupportedError("the circuit measures midway")
    loaded = operations[:1] if operations and _is_loaded(operations[0]) else []
    return loaded + decompose(operations[len(loaded) :], _runs_whole)


def _is_loaded(op: Operator) -> bool:
    return isinstance(op, qml.StatePrep) and not op.is_sparse


@dataclass(frozen=True)
class Lowered:
    """A trace as a program, with where to find its angles; constants form one more table."""

    program: Program
    columns: list[Column]
    constants: list[float]


def lower(trace: Trace, index: Mapping[Hashable, int]) -> Lowered:
    steps, columns = [], []
    constants: list[float] = []
    for op, parameters in zip(trace.operations, trace.parameters, strict=True):
        wires = tuple([index[wire] for wire in op.wires.labels])
        gate, inverse = (op, False) if type(op) in NATIVE else _unwrap(op)
        if name := NATIVE.get(type(gate)):
            steps.append(Step(name, (0,) if name == "GlobalPhase" else wires, inverse))
            for parameter in parameters:
                if not isinstance(parameter, Column):
                    if np.ndim(parameter) != 0 or np.iscomplexobj(parameter):
                        raise UnsupportedError(f"an angle of {op.name} is not one real number")
                    constants.append(float(parameter))
                    parameter = Column(len(trace.tables), len(constants) - 1)
                columns.append(parameter)
        elif not _is_loaded(op):
            matrix = to_numpy(op.matrix()).astype(np.complex128)
            steps.append(Step(op.name, wires, matrix=matrix.tobytes()))
    return Lowered(compile_steps(tuple(steps), len(index)), columns, constants)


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
def compile_steps(steps: tuple[Step, ...], n_qubits: int) -> Program:
    terms: list[Term] = []
    n_slots = 0

    def single(step: Step) -> Gate:
        nonlocal n_slots
        if step.matrix is not None:
            return Gate("applyMatrix", step.wires, matrix=_unitary(step))
        if step.name in _FIXED.split():
            return Gate(step.name, step.wires, step.inverse)
        start, sign = len(terms), -1 if step.inverse else 1
        for word, coefficient in _generator(step.name, len(step.wires)):
            terms.append(Term(n_slots, sign * coefficient, *word_masks(word, step.wires, n_qubits)))
        n_slots += 1
        return Gate(
            step.name, step.wires, step.inverse, None, [n_slots - 1], range(start, len(terms))
        )

    gates, one_angle_gates = [], []
    for step in steps:
        if step.name == "Rot" and step.matrix is None:
            parts = [single(Step(name, step.wires)) for name in ("RZ", "RY", "RZ")]
            slots, own_terms = [g.slots[0] for g in parts], [g.terms[0] for g in parts]
            gates.append(Gate("Rot", step.wires, False, None, slots, own_terms))
        else:
            parts = [single(step)]
            gates += parts
        one_angle_gates += parts
    stages = _stages(one_angle_gates, terms, n_qubits)
    return Program(n_qubits, n_slots, terms, gates, stages)


def _unitary(step: Step) -> Any:
    assert step.matrix is not None
    entries, size = np.frombuffer(step.matrix, np.complex128), 2 ** len(step.wires)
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


@functools.cache
def lightning_fault() -> str | None:
    """Why Lightning's private bindings cannot be used, if they fail on a known circuit."""
    steps = (Step("RY", (0,)), Step("CNOT", (0, 1)), Step("RZ", (1,), inverse=True))
    angles = np.array([[0.3, 0.5], [1.1, 0.5]])
    states = np.zeros((2, 4), complex)
    try:
        Job(compile_steps(steps, 2), 2, 2, [angles], [(0, 0), (0, 1)], None).run(states=states)
        gates_agree = _every_gate_agrees()
    except Exception as error:
        return f"this Lightning has other bindings ({type(error).__name__})"
    half = angles[:, :1] / 2
    expected = np.cos(half) * [np.exp(0.25j), 0, 0, 0] + np.sin(half) * [0, 0, 0, np.exp(-0.25j)]
    agrees = gates_agree and np.allclose(states, expected)
    return None if agrees else "this Lightning has other conventions"


def _every_gate_agrees() -> bool:
    """Runs each method that a program may call, and its inverse, against PennyLane's matrices."""
    rng = np.random.default_rng(0)
    state, angles = rng.normal(size=(1, 32)).view(complex), rng.uniform(0.2, 1.2, 6)
    unitary = np.linalg.qr(state.reshape(4, 4)).Q
    gates, expected = [], state.reshape(2, 2, 2, 2)
    for inverse, (kind, name) in itertools.product(
        [0, 1], [*NATIVE.items(), (None, "applyMatrix")]
    ):
        slots = range(3 * inverse, 3 * inverse + (kind.num_params if kind else 0))
        n_wires = {"GlobalPhase": [1], "MultiRZ": [3]}.get(name, [])  # the others know their own
        matrix = kind.compute_matrix(*angles[slots], *n_wires) if kind else unitary
        axes = range(len(matrix).bit_length() - 1)
        wires = tuple(rng.permutation(4)[axes].tolist())
        gates.append(Gate(name, wires, bool(inverse), None if kind else matrix.ravel(), slots))
        moved = np.moveaxis(expected, wires, axes)
        turned = (matrix.conj().T if inverse else matrix) @ moved.reshape(len(matrix), -1)
        expected = np.moveaxis(turned.reshape(moved.shape), axes, wires)
    found, columns = np.zeros_like(state), [(0, slot) for slot in range(6)]
    Job(Program(4, 6, [], gates, []), 1, 1, [angles[None]], columns, state).run(states=found)
    return np.allclose(found, expected.ravel())
