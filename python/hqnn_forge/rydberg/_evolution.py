"""Solves the atoms' equation of motion.

The core sums a Chebyshev series of the sparse Hamiltonian. That takes a term for each radian of
the fastest phase, so where atoms are deep inside the blockade radius the Hamiltonian is
diagonalised instead. Both ways are exact to rounding, and the choice does not depend on the data.
"""

import math

import numpy as np
import scipy.special
import torch
from torch import Tensor

from hqnn_forge import _core

from .pulse import PulseEncoding

_MIN_SERIES_ATOMS = 3  # the core's vectors hold eight entries
_NEGLIGIBLE_TERM = 1e-15


class Evolution:
    """One pulse on one register, for any detunings. Pure if `gamma` is 0."""

    def __init__(
        self, interactions: Tensor, pulse: PulseEncoding, gamma: float, n_steps: int
    ) -> None:
        n_atoms = len(interactions)
        self.size: int = 2**n_atoms
        self.pure = gamma == 0
        # Row a says which atoms are excited in basis state a; atom 0 is the highest bit.
        bits = torch.arange(self.size)[:, None] >> torch.arange(n_atoms).flip(0) & 1
        self.occupations = bits.double()
        self._pair_energies = (self.occupations @ interactions.triu() * self.occupations).sum(1)
        self._coupling = pulse.omega / 2
        self._n_steps = 1 if self.pure else n_steps
        self._dt = pulse.t / self._n_steps
        self._gamma = gamma

        fully_detuned = self._pair_energies - pulse.delta_max * self.occupations.sum(1)
        low, high = (
            bound.item() for bound in torch.cat([self._pair_energies, fully_detuned]).aminmax()
        )
        width = high - low + n_atoms * pulse.omega  # of an interval that holds every eigenvalue
        self._centre = (low + high) / 2
        self._radius = width / 2 if self.pure else width  # a commutator has their differences
        phase = self._radius * self._dt
        if not math.isfinite(phase):
            raise ValueError(f"the pulse's phases must be finite, but overflow for {pulse!r}")
        break_even = 64 * self.size if self.pure else 50 + self.size / 2
        by_series = n_atoms >= _MIN_SERIES_ATOMS and phase < break_even
        self._weights = _series_weights(phase) if by_series else None

    @property
    def entries_per_row(self) -> int:
        """The size of the largest array that one row of detunings needs."""
        return self.size if self.pure and self._weights else self.size**2

    def populations(self, detunings: Tensor) -> Tensor:
        """The diagonals of the density matrices."""
        if self.pure:
            return torch.view_as_real(self._amplitudes(detunings)).square().sum(-1)
        return self._packed_matrices(detunings).diagonal(dim1=1, dim2=2)

    def density_matrices(self, detunings: Tensor) -> Tensor:
        if self.pure:
            amplitudes = self._amplitudes(detunings)
            return amplitudes[:, :, None] * amplitudes[:, None, :].conj()
        halved = self._packed_matrices(detunings) / 2
        return torch.complex(halved + halved.mT, halved - halved.mT)

    def _amplitudes(self, detunings: Tensor) -> Tensor:
        energies = self._energies(detunings)
        if self._weights is None:
            phased, vectors = self._factored_step(energies)
            return (phased * vectors[:, :1]).sum(-1)
        scaled = (energies / self._radius).numpy(), self._coupling / self._radius
        return torch.from_numpy(_core.rydberg_pure(*scaled, self._weights))

    def _packed_matrices(self, detunings: Tensor) -> Tensor:
        """``Re ρ + Im ρ``, whose symmetric and antisymmetric parts are those two."""
        energies = self._energies(detunings)
        decay = torch.exp(-self._gamma * self._dt / 4 * self._hamming_distances())
        if self._weights is not None:
            scaled = (energies / self._radius).numpy(), self._coupling / self._radius
            packed = _core.rydberg_dephased(*scaled, self._weights, decay.numpy(), self._n_steps)
            return torch.from_numpy(packed)
        phased, vectors = self._factored_step(energies)
        unitary = phased @ vectors.mT.to(phased.dtype)
        adjoint = unitary.mH.resolve_conj().contiguous()
        rho = torch.zeros_like(unitary)
        rho[:, 0, 0] = 1
        for _ in range(self._n_steps):
            rho = (unitary @ rho.mul_(decay) @ adjoint).mul_(decay)
        return rho.real + rho.imag

    def _energies(self, detunings: Tensor) -> Tensor:
        """The Hamiltonian's diagonals, shifted by a constant, which changes no density matrix."""
        return self._pair_energies - self._centre - detunings @ self.occupations.T

    def _factored_step(self, energies: Tensor) -> tuple[Tensor, Tensor]:
        """``V exp(−iE·dt)`` and ``V``, where the Hamiltonian is ``V E Vᵀ``."""
        drive = self._coupling * (self._hamming_distances() == 1).double()
        values, vectors = torch.linalg.eigh(drive + energies.diag_embed())
        return vectors * torch.exp(-1j * self._dt * values)[:, None, :], vectors

    def _hamming_distances(self) -> Tensor:
        lowered = self.occupations @ (1 - self.occupations).T
        distances: Tensor = lowered + lowered.T
        return distances


def _series_weights(phase: float) -> list[float]:
    """The Chebyshev coefficients of cos(phase·x) at even orders and of sin(phase·x) at odd ones."""
    orders = np.arange(int(phase + 12 * phase ** (1 / 3)) + 16)  # J has died away by then
    weights = 2 * scipy.special.jv(orders, phase) * (-1.0) ** (orders // 2)
    weights[0] /= 2
    last = np.flatnonzero(np.abs(weights) > _NEGLIGIBLE_TERM)[-1]
    return list(weights[: max(last + 1, 2)])
