"""Where the atoms are."""

import math
from typing import Any, Self

import torch
from torch import Tensor

from hqnn_forge._checks import check_count, check_quantity
from hqnn_forge._limits import MAX_ATOMS as MAX_ATOMS
from hqnn_forge._tensors import real_rows

DEFAULT_C6 = 2 * math.pi * 862690
"""The van der Waals coefficient of rubidium's 70S level, in rad/µs · µm⁶."""


class AtomRegister:
    """Atoms in a plane.

    Parameters
    ----------
    positions : array-like of shape (n_atoms, 2)
        In µm: from 1 to `MAX_ATOMS` different points.

    Examples
    --------
    >>> AtomRegister.chain(3, 5.0).positions.tolist()
    [[0.0, 0.0], [5.0, 0.0], [10.0, 0.0]]
    """

    def __init__(self, positions: Any) -> None:
        self._positions = real_rows("positions", positions, 2).clone()
        _checked_count(self.n_atoms)
        coinciding = (self._distances() == 0).nonzero().tolist()
        if coinciding:
            first, second = coinciding[0]
            raise ValueError(
                f"positions must differ, but atoms {first} and {second} coincide at "
                f"{self._positions[first].tolist()}"
            )

    @classmethod
    def chain(cls, n_atoms: int, spacing: float) -> Self:
        """Atom ``i`` at ``(i · spacing, 0)``."""
        spacing = check_quantity("spacing", spacing, above=0)
        return cls([(atom * spacing, 0.0) for atom in range(_checked_count(n_atoms))])

    @classmethod
    def ring(cls, n_atoms: int, spacing: float) -> Self:
        """A regular polygon around the origin, with sides of length `spacing`."""
        turn, spacing = (
            2 * math.pi / _checked_count(n_atoms),
            check_quantity("spacing", spacing, above=0),
        )
        radius = spacing / (2 * math.sin(turn / 2)) if n_atoms > 1 else 0.0
        angles = [atom * turn for atom in range(n_atoms)]
        return cls([(radius * math.cos(angle), radius * math.sin(angle)) for angle in angles])

    @staticmethod
    def blockade_radius(c6: float, omega: float) -> float:
        """The distance ``(c6 / Ω)^(1/6)`` at which two atoms' interaction equals the drive."""
        return math.pow(
            check_quantity("c6", c6, above=0) / check_quantity("omega", omega, above=0), 1 / 6
        )

    @property
    def positions(self) -> Tensor:
        """A float64 copy, of shape (n_atoms, 2)."""
        return self._positions.clone()

    @property
    def n_atoms(self) -> int:
        return len(self._positions)

    def interaction_matrix(self, c6: float) -> Tensor:
        """``c6 / r⁶`` for each pair of atoms, with zeros on the diagonal."""
        strengths: Tensor = check_quantity("c6", c6) / self._distances() ** 6
        if not strengths.sum().isfinite():
            closest = self._distances().min().item()
            raise ValueError(f"c6 / r⁶ must be finite, got c6={c6!r} and r={closest!r}")
        return strengths

    def _distances(self) -> Tensor:
        """Between atoms, with infinity from an atom to itself."""
        offsets = self._positions[:, None] - self._positions
        return torch.hypot(*offsets.unbind(-1)).fill_diagonal_(math.inf)

    def __repr__(self) -> str:
        return f"AtomRegister({self._positions.tolist()})"


def _checked_count(n_atoms: int) -> int:
    return check_count("n_atoms", n_atoms, maximum=MAX_ATOMS)
