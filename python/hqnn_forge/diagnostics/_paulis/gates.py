"""Reads a program as CNOTs, CZs, Pauli rotations and Pauli noise."""

import functools
import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import pennylane as qml

from hqnn_forge._engine import (
    Gate,
    Program,
    Word,
    all_words,
    generator_terms,
    is_diagonal,
    transfer_matrix,
    word_matrices,
)

QUARTER = math.pi / 2
ROUNDING = 1e-6  # of single precision

Terms = list[tuple[Word, float]]


class Step(NamedTuple):
    """Part of a gate. A turn is the product of exp(-i rate angle word / 2) over its `terms`.

    Without a `slot`, its angle is 1.
    """

    kind: Literal["CNOT", "CZ", "turn", "noise", "other"]
    gate: Gate
    terms: Terms = []  # noqa: RUF012
    slot: int | None = None
    damping: tuple[float, ...] = ()


def steps_of(program: Program) -> Iterator[Step]:
    """Under noise, those on the rows of the density matrix."""
    for gate in program.gates:
        if gate.wires[0] >= program.n_wires or gate.name == "GlobalPhase":
            continue
        if gate.name in ("CNOT", "CZ"):
            yield Step("CNOT" if gate.name == "CNOT" else "CZ", gate)
        elif gate.name == "Rot":
            for letter, slot in zip("ZYZ", gate.slots, strict=True):
                yield Step("turn", gate, [(((gate.wires[0], letter),), 1.0)], slot)
        elif gate.slots:
            terms = generator_terms(gate.name, len(gate.wires))
            yield Step("turn", gate, _placed(terms, gate, -1 if gate.inverse else 1), gate.slots[0])
        elif program.is_channel(gate):
            yield _noise(gate)
        elif (turns := _fixed_turns(gate)) is None:
            yield Step("other", gate)
        else:
            yield from (Step("turn", gate, _placed([turn], gate, 1)) for turn in turns)


def _placed(terms: Terms, gate: Gate, sign: int) -> Terms:
    wires = gate.wires
    return [
        (tuple([(wires[w], letter) for w, letter in word]), sign * rate) for word, rate in terms
    ]


def _noise(gate: Gate) -> Step:
    if len(gate.wires) > 4 or not is_diagonal(transfer := transfer_matrix(gate, True), 1e-12):
        return Step("other", gate)
    return Step("noise", gate, damping=tuple(transfer.diagonal().tolist()))


def _fixed_turns(gate: Gate) -> Terms | None:
    """Rotations that make up a gate on one wire, or a Clifford gate on two, in circuit order."""
    if len(gate.wires) > 2:
        return None
    matrix = getattr(qml, gate.name).compute_matrix() if gate.matrix is None else gate.matrix
    return _turns_of(np.asarray(matrix, np.complex128).tobytes(), len(gate.wires))


@functools.lru_cache(maxsize=1024)
def _turns_of(entries: bytes, n_wires: int) -> Terms | None:
    matrix = np.frombuffer(entries, np.complex128).reshape(2**n_wires, -1)
    transfer = _transfer(matrix)
    if np.allclose(np.abs(transfer).max(axis=1), 1, rtol=0, atol=ROUNDING**2):
        return _clifford_turns(matrix, n_wires)
    if n_wires > 1:
        return None
    for axis in (1, 2, 3):  # one rotation parts fewer paths than three
        if transfer[axis, axis] > 1 - ROUNDING**2:
            cos, sin = np.trace(matrix), 1j * np.trace(word_matrices(1)[axis] @ matrix)
            return [(all_words(1)[axis], 2 * math.atan((sin / cos).real))]
    angles = qml.math.decomposition.zyz_rotation_angles(matrix)[:3]
    return [(((0, letter),), float(angle)) for letter, angle in zip("ZYZ", angles, strict=True)]


def _transfer(matrix: Any) -> Any:
    wires = tuple(range(len(matrix).bit_length() - 1))
    return transfer_matrix(Gate("Unitary", wires, matrix=matrix.ravel()), False)


def _quarter_turn(number: int, n_wires: int) -> Any:
    return (np.eye(2**n_wires) - 1j * word_matrices(n_wires)[number]) / math.sqrt(2)


def _images(matrix: Any) -> tuple[int, ...]:
    return tuple(np.abs(_transfer(matrix)).argmax(axis=1).tolist())


@functools.cache
def _shortest_routes(n_wires: int) -> dict[tuple[int, ...], list[int]]:
    """For each way in which a Clifford gate can permute the words, quarter turns that do so."""
    moves = {word: _images(_quarter_turn(word, n_wires)) for word in range(1, 4**n_wires)}
    routes: dict[tuple[int, ...], list[int]] = {tuple(range(4**n_wires)): []}
    for images in (queue := list(routes)):
        for word, move in moves.items():
            if (later := tuple([images[own] for own in move])) not in routes:
                routes[later] = [*routes[images], word]
                queue.append(later)
    return routes


def _clifford_turns(matrix: Any, n_wires: int) -> Terms:
    route, words = _shortest_routes(n_wires)[_images(matrix)], all_words(n_wires)
    for word in route:
        matrix = matrix @ _quarter_turn(word, n_wires).conj().T
    last = int(np.abs(np.einsum("wij,ji->w", word_matrices(n_wires), matrix)).argmax())
    return [(words[word], QUARTER) for word in route] + ([(words[last], math.pi)] if last else [])


def quarter_turns(angle: float) -> int | None:
    """Their number, if the angle makes a Clifford gate."""
    if not math.isfinite(angle) or abs(math.remainder(angle, QUARTER)) > ROUNDING / 2:
        return None
    return round(angle / QUARTER) % 4


def name_of(gate: Gate, wires: Any) -> str:
    own = [wires[wire] for wire in gate.wires if wire < len(wires)]
    return f"{gate.label or gate.name} on wire{'s' if own[1:] else ''} {', '.join(map(str, own))}"
