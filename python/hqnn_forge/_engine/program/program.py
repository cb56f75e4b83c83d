"""A circuit as a list of gates."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

G = TypeVar("G", bound=Any)

Columns = NDArray[np.int64]
"""The fields of a `Column` for each of a program's angles, as (n_slots, 2)."""


class Column(NamedTuple):
    """Where an angle lies in a list of tables."""

    table: int
    column: int


class Gate(NamedTuple):
    """An `Instruction` of `cpp/engine/program.hpp`, and PennyLane's name for a matrix."""

    name: str
    wires: tuple[int, ...]
    inverse: bool = False
    matrix: NDArray[Any] | None = None
    slots: Sequence[int] = ()
    label: str = ""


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
    gates: list[Gate]
    derived: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @property
    def n_wires(self) -> int:
        """Those of the circuit. Under noise, the register has two qubits for each."""
        return self.n_qubits // (1 + self.mixed)

    def is_channel(self, gate: Gate) -> bool:
        """Whether it acts on the rows and the columns of a density matrix at once."""
        return self.mixed and gate.wires[0] < self.n_wires <= gate.wires[-1]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"derived": {}}
