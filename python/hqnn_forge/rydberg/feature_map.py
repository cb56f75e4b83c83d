"""Features read from a driven, dephasing array of Rydberg atoms."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from hqnn_forge import _core, _progress
from hqnn_forge._checks import check_count, check_fits_in_memory, check_flag, check_quantity
from hqnn_forge._limits import MAX_STEPS

from ._evolution import Evolution
from .pulse import PulseEncoding
from .register import AtomRegister

_CHUNK_ENTRIES = 2**20


class RydbergFeatureMap:
    """A fixed preprocessing step: data detunes the atoms, and their excitations are the features.

    The atoms start in state 0 and evolve under

        H = (Ω/2) Σ X_i − Σ Δ_i n_i + Σ_{i<j} (c6 / r_ij⁶) n_i n_j

    with one collapse operator ``√γ · n_i`` for each. Nothing is trained, and no gradient passes.

    Parameters
    ----------
    register : AtomRegister, or array-like of positions
    encoding : PulseEncoding, or a dict of its arguments
        With one feature for each atom.
    c6 : float
        The van der Waals coefficient, in rad/µs · µm⁶, such as `DEFAULT_C6`.
    gamma : float
        The dephasing rate γ, in 1/µs. At 0 the evolution is exact.
    n_steps : int, optional
        Needed if `gamma` is above 0. Each step damps for half its time, applies the exact unitary,
        and damps again. The error falls as ``1 / n_steps²``.
    interactions : bool
        Whether the Hamiltonian has its last sum.
    correlations : bool
        Whether the features include ``⟨n_i n_j⟩``.

    Examples
    --------
    >>> from hqnn_forge.rydberg import DEFAULT_C6
    >>> pulse = PulseEncoding(2, omega=4 * torch.pi)
    >>> pair = AtomRegister.chain(2, AtomRegister.blockade_radius(DEFAULT_C6, pulse.omega))
    >>> RydbergFeatureMap(pair, pulse, c6=DEFAULT_C6, gamma=0).transform([[0, 1]])
    tensor([[0.6823, 0.4881]], dtype=torch.float64)
    """

    def __init__(
        self,
        register: Any,
        encoding: PulseEncoding | Mapping[str, Any],
        *,
        c6: float,
        gamma: float,
        n_steps: int | None = None,
        interactions: bool = True,
        correlations: bool = False,
    ) -> None:
        self._register = register if isinstance(register, AtomRegister) else AtomRegister(register)
        if not isinstance(encoding, PulseEncoding | Mapping):
            raise TypeError(f"encoding must be a PulseEncoding or a dict, got {encoding!r}")
        self._encoding = PulseEncoding(**encoding) if isinstance(encoding, Mapping) else encoding
        self._c6 = check_quantity("c6", c6)
        self._gamma = check_quantity("gamma", gamma, minimum=0)
        self._n_steps = (
            None if n_steps is None else check_count("n_steps", n_steps, maximum=MAX_STEPS)
        )
        self._interactions = check_flag("interactions", interactions)
        self._correlations = check_flag("correlations", correlations)
        n_atoms = self._register.n_atoms
        if self._encoding.n_features != n_atoms:
            raise ValueError(
                f"encoding must have one feature for each of the {n_atoms} atoms, "
                f"got {self._encoding.n_features}"
            )
        if gamma > 0 and n_steps is None:
            raise ValueError(f"gamma={gamma!r} needs n_steps, the number of time steps; try 100")

        strengths = self._register.interaction_matrix(c6 if interactions else 0)
        self._evolution = Evolution(strengths, self._encoding, self._gamma, self._n_steps or 1)
        self._readout = singles = self._evolution.occupations
        if correlations:
            first, second = torch.triu_indices(n_atoms, n_atoms, offset=1)
            self._readout = torch.cat([singles, singles[:, first] * singles[:, second]], dim=1)

    def transform(
        self,
        X: Any,
        *,
        shots: int | None = None,
        generator: torch.Generator | None = None,
        chunk_size: int | None = None,
    ) -> Tensor:
        """Every ``⟨n_i⟩``, then with `correlations` every ``⟨n_i n_j⟩``, ``i < j``, in order.

        Parameters
        ----------
        X : array-like of shape (M, n_features_in)
        shots : int, optional
            Give means over this many bitstrings for each row, not exact expectations.
        generator : torch.Generator, optional
            Draws the bitstrings. Needed with `shots`.
        chunk_size : int, optional
            The most rows to evolve at once. It limits memory, and changes no result.

        Returns
        -------
        Tensor of shape (M, n_features_out)
            float64.
        """
        if shots is not None:
            shots = check_count("shots", shots)
            if generator is None:
                raise ValueError(f"shots={shots} needs a generator, such as torch.Generator()")
            check_fits_in_memory(f"{shots:,} shots", 8 * shots, "lower shots, or leave it out")
        detunings = self._encoding.detunings(X)
        features = torch.empty(len(detunings), self.n_features_out, dtype=torch.float64)
        for rows in _chunks(len(detunings), chunk_size, self._evolution.entries_per_row):
            populations = self._evolution.populations(detunings[rows]).clamp(min=0)
            if shots is not None:
                for row in populations:
                    outcomes = torch.multinomial(row, shots, replacement=True, generator=generator)
                    row.copy_(outcomes.bincount(minlength=len(row)))
            features[rows] = populations @ self._readout / (shots or 1)
        return features

    def states(self, X: Any, *, chunk_size: int | None = None) -> Tensor:
        """The complex128 density matrices, of shape (M, 2**n_atoms, 2**n_atoms).

        Atom 0 is the most significant bit of an index. The arguments are those of `transform`.
        """
        detunings = self._encoding.detunings(X)
        n_rows, size = len(detunings), self._evolution.size
        check_fits_in_memory(
            f"{n_rows:,} density matrices of {self.n_features_in} atoms",
            16 * n_rows * size**2,
            "pass fewer rows at a time, or use transform",
        )
        states = torch.empty(n_rows, size, size, dtype=torch.complex128)
        for rows in _chunks(n_rows, chunk_size, size**2):
            states[rows] = self._evolution.density_matrices(detunings[rows])
        return states

    def get_config(self) -> dict[str, Any]:
        """JSON-ready arguments: ``RydbergFeatureMap(**config)`` is the same map."""
        scalars = "c6", "gamma", "n_steps", "interactions", "correlations"
        return {
            "register": self._register.positions.tolist(),
            "encoding": self._encoding.get_config(),
            **{name: getattr(self, name) for name in scalars},
        }

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.get_config().items())
        return f"RydbergFeatureMap({arguments})"

    @property
    def n_features_in(self) -> int:
        return self._register.n_atoms

    @property
    def n_features_out(self) -> int:
        return self._readout.shape[1]

    @property
    def evolution_time(self) -> float:
        return self._encoding.t

    @property
    def register(self) -> AtomRegister:
        return self._register

    @property
    def encoding(self) -> PulseEncoding:
        return self._encoding

    @property
    def c6(self) -> float:
        return self._c6

    @property
    def gamma(self) -> float:
        return self._gamma

    @property
    def n_steps(self) -> int | None:
        return self._n_steps

    @property
    def interactions(self) -> bool:
        return self._interactions

    @property
    def correlations(self) -> bool:
        return self._correlations


def _chunks(n_rows: int, chunk_size: int | None, entries_per_row: int) -> Iterator[slice]:
    if chunk_size is None:
        chunk_size = max(_CHUNK_ENTRIES // entries_per_row, _core.thread_count())
    step = check_count("chunk_size", chunk_size)
    with _progress.task("Evolving atoms") as update:
        for start in range(0, n_rows, step):
            update(start / n_rows)
            yield slice(start, start + step)
