"""Cuts a wide program into the narrow ones that its outputs can see."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .paulis import generator_terms, is_diagonal, transfer_matrix
from .program import Gate, Program

Letters = Mapping[int, str]
"""The Pauli letters that an output may hold on each of its wires."""

CALL_WORK = 50_000  # a row's share of one more call of the core, in gates times amplitudes
WORTH_SPLITTING = 0.6  # of the whole circuit's work
_ANY, _DAMPS = "XYZ", "-"
_FIXED_LETTERS = {"CNOT": ("Z", "X"), "CZ": ("Z", "Z"), "Toffoli": ("Z", "Z", "X"), "Rot": (_ANY,)}


class Extent(NamedTuple):
    """The most wires that are simulated at once, and one row's gates times amplitudes."""

    n_wires: int
    work: int


@dataclass(frozen=True)
class Cone:
    """Some outputs of `whole`, by position, with the wires and gates that they depend on."""

    whole: Program
    outputs: list[int]
    wires: list[int]
    gates: list[int]

    @functools.cached_property
    def slots(self) -> NDArray[np.int64]:
        """Those of the whole program that feed its own."""
        return np.array([s for gate in self.gates for s in self.whole.gates[gate].slots], np.int64)

    @functools.cached_property
    def program(self) -> Program:
        columns = [wire + self.whole.n_wires for wire in self.wires if self.whole.mixed]
        place = {wire: position for position, wire in enumerate(self.wires + columns)}
        gates, n_slots = [], 0
        for number in self.gates:
            name, wires, inverse, matrix, own, _ = self.whole.gates[number]
            slots = range(n_slots, n_slots := n_slots + len(own))
            gates.append(Gate(name, tuple([place[wire] for wire in wires]), inverse, matrix, slots))
        return Program(len(place), self.whole.mixed, n_slots, gates)


class Cones(NamedTuple):
    """The widest part comes first. There is none where the whole program does as well."""

    parts: list[Cone]
    extent: Extent


class _Group(NamedTuple):
    """`wires` and `gates` are sets, as the bits of a number."""

    outputs: list[int]
    wires: int
    gates: int

    def work(self, mixed: bool) -> int:
        return CALL_WORK + (self.gates.bit_count() + 1 << self.wires.bit_count() * (1 + mixed))

    def joined(self, other: "_Group") -> "_Group":
        return _Group(
            self.outputs + other.outputs, self.wires | other.wires, self.gates | other.gates
        )


def cones_of(program: Program, outputs: Sequence[Letters]) -> Cones:
    """Outputs whose cones nearly agree share one."""
    mixed, groups = program.mixed, list[_Group]()
    for own in sorted(_each_cone(program, outputs), key=lambda own: own.wires):
        joined = groups[-1].joined(own) if groups else own
        if groups and joined.work(mixed) <= groups[-1].work(mixed) + own.work(mixed):
            groups[-1] = joined
        else:
            groups.append(own)
    whole = functools.reduce(_Group.joined, groups)
    if sum(group.work(mixed) for group in groups) > WORTH_SPLITTING * whole.work(mixed):
        groups = [whole]
    groups.sort(key=lambda group: -group.wires.bit_count())
    extent = Extent(groups[0].wires.bit_count(), sum(group.work(mixed) for group in groups))
    if len(groups) == 1 and extent.n_wires == program.n_wires:
        return Cones([], extent)
    parts = [Cone(program, g.outputs, _members(g.wires), _members(g.gates)) for g in groups]
    return Cones(parts, extent)


def _each_cone(program: Program, outputs: Sequence[Letters]) -> Iterator[_Group]:
    """A gate is left out if it commutes with all that the output may hold when carried back to it.

    All outputs go back together, each as one bit of the numbers in `held`.
    """
    n_wires = program.n_wires
    held = [dict.fromkeys(_ANY, 0) for _ in range(n_wires)]
    for number, output in enumerate(outputs):
        for wire, letters in (output or {0: "Z"}).items():  # a constant still needs a register
            for letter in letters:
                held[wire][letter] |= 1 << number
    reaching = []
    for gate in reversed(program.gates):
        wires = [held[wire % n_wires] for wire in gate.wires]
        reached, applied = 0, _letters_of(gate, program)
        for own, letters in zip(wires, applied, strict=True):
            for letter in _ANY if letters else "":
                if letter != letters:
                    reached |= own[letter]
        for own, letters in zip(wires, applied, strict=True):
            for letter in letters if reached else "":
                if letter != _DAMPS:
                    own[letter] |= reached
        reaching.append(reached)
    by_wire = _transposed([own["X"] | own["Y"] | own["Z"] for own in held], len(outputs))
    by_gate = _transposed(reaching[::-1], len(outputs))
    return map(_Group, ([number] for number in range(len(outputs))), by_wire, by_gate)


def _letters_of(gate: Gate, program: Program) -> Sequence[str]:
    """What it may apply to each wire. `_DAMPS` is a channel that brings no new letter."""
    width = len(gate.wires)
    if gate.matrix is None:
        if gate.slots and gate.name not in _FIXED_LETTERS:
            return _generator_letters(gate.name, width)
        return _FIXED_LETTERS.get(gate.name, [_ANY] * width)
    if program.is_channel(gate):
        only_damps = width == 2 and is_diagonal(transfer_matrix(gate, True)[1:, 1:], 1e-15)
        return [_DAMPS if only_damps else _ANY] * width
    return ["Z" if is_diagonal(gate.matrix.reshape(2**width, -1)) else _ANY] * width


@functools.lru_cache(maxsize=256)
def _generator_letters(name: str, n_wires: int) -> list[str]:
    terms = [] if name == "GlobalPhase" else generator_terms(name, n_wires)
    factors = {factor for word, _ in terms for factor in word}
    return ["".join(letter for own, letter in factors if own == wire) for wire in range(n_wires)]


def _transposed(sets: Sequence[int], n_members: int) -> Iterator[int]:
    """For each member, the set of the positions of the sets that hold it."""
    n_bytes = n_members // 8 + 1
    packed = b"".join(own.to_bytes(n_bytes, "little") for own in sets)
    table = np.frombuffer(packed, np.uint8).reshape(len(sets), n_bytes).T.copy()
    for member in range(n_members):
        column = np.packbits(table[member // 8] >> member % 8 & 1, bitorder="little")
        yield int.from_bytes(column.tobytes(), "little")


def _members(bits: int) -> list[int]:
    packed = np.frombuffer(bits.to_bytes(bits.bit_length() // 8 + 1, "little"), np.uint8)
    members: list[int] = np.unpackbits(packed, bitorder="little").nonzero()[0].tolist()
    return members
