"""The settings of an XOR study, and the cells that they span."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hqnn_forge._checks import check_choice, check_count, check_gate_count
from hqnn_forge._limits import MAX_FEATURE_QUBITS, MAX_STEPS, MAX_STUDY_RUNS
from hqnn_forge.datasets import CONVENTIONS, gaussian_xor_mixture

N_TRAIN = N_TEST = 16


class Cell(NamedTuple):
    """One training run."""

    features: int
    noise: float
    layers: int
    repeat: int


@dataclass(frozen=True)
class XorGrid:
    """What an XOR study runs. The defaults are the grid of Incudini et al. (arXiv:2212.11826).

    Attributes
    ----------
    features, noise, layers : sequences
        Every combination is run. They are kept sorted, without repeated values.
    repeats : int
        The runs of each combination, each with fresh data and weights.
    loss : {"bce", "mse"}
    convention : {"paper", "code"}
        See `gaussian_xor_mixture`.
    epochs, seed : int
    """

    features: Sequence[int] = tuple(range(2, 11))
    noise: Sequence[float] = tuple(tenths / 10 for tenths in range(1, 11))
    layers: Sequence[int] = tuple(range(1, 21))
    repeats: int = 3
    loss: str = "bce"
    convention: str = "paper"
    epochs: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, ("bce", "mse"))
        check_choice("convention", self.convention, CONVENTIONS)
        for name in ("features", "noise", "layers"):  # before a vast range is listed
            check_count(f"the length of {name}", len(getattr(self, name)), 0, MAX_STUDY_RUNS)
        if not all(0 <= level < math.inf for level in self.noise):
            raise ValueError(f"noise must be finite and at least 0, got {list(self.noise)}")
        axes: dict[str, Collection[float]] = {
            "features": {check_count("features", count, minimum=2) for count in self.features},
            "noise": {abs(float(level)) for level in self.noise},
            "layers": {check_count("layers", count) for count in self.layers},
        }
        for name, values in axes.items():
            if not values:
                raise ValueError(f"{name} must hold at least one value")
            object.__setattr__(self, name, tuple(sorted(values)))
        for name, minimum in {"repeats": 1, "epochs": 1, "seed": 0}.items():
            object.__setattr__(self, name, check_count(name, getattr(self, name), minimum))
        check_count("features", self.features[-1], maximum=MAX_FEATURE_QUBITS)
        check_count("epochs", self.epochs, maximum=MAX_STEPS)
        check_gate_count(f"layers={self.layers[-1]}", 2 * self.features[-1] * self.layers[-1])
        if (n_cells := self.repeats * math.prod(map(len, axes.values()))) > MAX_STUDY_RUNS:
            raise ValueError(f"a study has at most {MAX_STUDY_RUNS:,} runs, got {n_cells:,}")

    def cells(self) -> list[Cell]:
        axes = self.features, self.noise, self.layers, range(self.repeats)
        return list(itertools.starmap(Cell, itertools.product(*axes)))

    def generator(self, cell: Cell) -> np.random.Generator:
        """The source of a cell's draws, which depends on no other cell."""
        key = cell.features, int(np.float64(cell.noise).view(np.uint64)), cell.layers, cell.repeat
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def data(
        self, cell: Cell, rng: np.random.Generator
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """A cell's training rows, then its test rows."""
        while True:
            X, y = gaussian_xor_mixture(
                N_TRAIN + N_TEST,
                cell.features,
                noise=cell.noise,
                convention=self.convention,
                seed=rng,
            )
            if np.ptp(y[:N_TRAIN]):  # one draw in 32,768 has a single class to train on
                return X, y
