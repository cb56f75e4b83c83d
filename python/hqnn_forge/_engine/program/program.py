"""A circuit as a list of gates. Loads neither torch nor PennyLane."""

import functools
import operator
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

G = TypeVar("G", bound=Any)


class Column(NamedTuple):
    """Where an angle lies in a list of tables."""

    table: int
    column: int


class Gate(NamedTuple):
    """As in `cpp/engine/program.hpp`."""

    method: str
    wires: tuple[int, ...]
    inverse: bool = False
    matrix: NDArray[Any] | None = None
    slots: Sequence[int] = ()
    terms: Sequence[int] = ()


class Term(NamedTuple):
    slot: int
    coefficient: float
    x: int
    z: int


def light_cone(last_first: Iterable[G], cone: set[Any]) -> Iterator[G]:
    """The gates from which a chain leads to the wires in `cone`, which grows to hold theirs."""
    for gate in last_first:
        if not cone.isdisjoint(gate.wires):
            cone.update(gate.wires)
            yield gate


@dataclass(frozen=True)
class Program:
    """`derived` is a place for what follows from the rest. It is neither copied nor pickled."""

    n_qubits: int
    mixed: bool
    n_slots: int
    terms: list[Term]
    gates: list[Gate]
    stages: list[list[Gate]]
    derived: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def reaching(self, words: Sequence[tuple[int, int]]) -> "Program":
        """The program without the gates that cannot affect the expectations of these words."""
        if self.mixed:
            return self
        bits = functools.reduce(operator.or_, (x | z for x, z in words), 0)
        if bits not in self.derived:
            measured = {w for w in range(self.n_qubits) if bits >> (self.n_qubits - 1 - w) & 1}
            gates = list(light_cone(reversed(self.gates), set(measured)))[::-1]
            stages = [list(light_cone(stage, measured)) for stage in self.stages]
            is_whole = len(gates) == len(self.gates)
            self.derived[bits] = None if is_whole else replace(self, gates=gates, stages=stages)
        return self.derived[bits] or self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"derived": {}}
