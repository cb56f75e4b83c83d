"""Turns PennyLane operations into a program of Lightning calls."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.operation import Channel, Operator
from pennylane.ops import MidMeasure, PauliMeasure
from pennylane.ops.op_math import Adjoint
from pennylane.tape import QuantumScript

from hqnn_forge._checks import to_numpy
from hqnn_forge._engine.backends.jobs import Column, Gate, Program, Term
from hqnn_forge._engine.trace.decomposition import (
    UnsupportedError,
    decompose,
    is_given_matrix,
    parameters_of,
)
from hqnn_forge._engine.trace.tracing import Trace, varies

from .channels import one_wire_factors, superoperator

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
    is_channel: bool = False


def _unwrap(op: Operator) -> tuple[Operator, bool]:
    """The operation, or the native one-angle or fixed gate that it is the inverse of."""
    if isinstance(op, Adjoint) and type(op.base) in NATIVE and len(op.data) < 2:
        return op.base, True
    return op, False


def _runs_whole(op: Operator) -> bool:
    if type(op) in NATIVE or type(_unwrap(op)[0]) in NATIVE:
        return True
    if any(map(varies, parameters_of(op))):
        if is_given_matrix(op):
            raise UnsupportedError(f"the matrix of {op.name} depends on weights or inputs")
        return False
    small = 0 < len(op.wires) <= MAX_MATRIX_WIRES and not isinstance(op, qml.Identity)
    given = isinstance(op, qml.QubitUnitary) or not op.has_decomposition
    return bool((small or given) and op.has_matrix)


def lightning_operations(tape: QuantumScript, mixed: bool = False) -> list[Operator]:
    """The tape's operations as those that Lightning runs, after any leading state preparation."""

    def keep(op: Operator) -> bool:
        if mixed and isinstance(op, Channel):
            return len(op.wires) <= MAX_MATRIX_WIRES and not any(map(varies, op.data))
        return _runs_whole(op)

    operations = list(tape.operations)
    if any(isinstance(op, MidMeasure | PauliMeasure) for op in operations):
        raise UnsupportedError("the circuit measures midway")
    loaded = operations[:1] if operations and _is_loaded(operations[0]) else []
    return loaded + decompose(operations[len(loaded) :], keep)


def _is_loaded(op: Operator) -> bool:
    return isinstance(op, qml.StatePrep) and not op.is_sparse


@dataclass(frozen=True)
class Lowered:
    """A trace as a program, with where to find its angles; constants form one more table."""

    program: Program
    columns: list[Column]
    constants: list[float]


def lower(trace: Trace, index: Mapping[Hashable, int], mixed: bool) -> Lowered:
    steps: list[Step] = []
    columns: list[Column] = []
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
        elif isinstance(op, Channel):
            steps.append(Step(op.name, wires, matrix=superoperator(op), is_channel=True))
        elif not _is_loaded(op):
            matrix = to_numpy(op.matrix()).astype(np.complex128)
            steps.append(Step(op.name, wires, matrix=matrix.tobytes()))
    if not mixed:
        return Lowered(compile_steps(tuple(steps), len(index)), columns, constants)
    program = compile_steps(_on_both_sides(tuple(steps), len(index)), 2 * len(index), True)
    return Lowered(program, [column for column in columns for _ in range(2)], constants)


@functools.lru_cache(maxsize=128)
def _on_both_sides(steps: tuple[Step, ...], n_qubits: int) -> tuple[Step, ...]:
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
