"""The noise that an encoding layer applies to itself in train mode."""

import warnings
from typing import Any

import numpy as np
from pennylane.qnn import TorchLayer
from torch import Tensor

from hqnn_forge._checks import check_choice, check_count
from hqnn_forge._engine import run_qnode, weights_of

from ._trajectories import mean_of_trajectories
from .channels import Noise, is_probability

_WIDEST_CHEAP_DENSITY_MATRIX = 6


class TrainingNoise:
    """A layer's noise options, checked against each other even when `level` is 0."""

    def __init__(
        self,
        level: float,
        position: str,
        channel: str,
        method: str,
        n_trajectories: int,
        readout_error: Any,
        shots: int | None,
    ) -> None:
        self.noise = Noise.checked(level, position, channel, prefix="noise_")
        check_choice("noise_method", method, ("density", "trajectories"))
        self.exact = method == "density"
        self.n_trajectories = check_count("noise_trajectories", n_trajectories)
        self.readout_error = readout_error
        if not self.exact:
            self.noise.pauli_chances()  # refuses a channel that has none
        elif n_trajectories != 1:
            raise ValueError(
                f"noise_trajectories={n_trajectories} needs noise_method='trajectories'"
            )
        elif level and shots:
            raise ValueError(f"shots={shots} with noise needs noise_method='trajectories'")
        if readout_error is not None and not (
            np.iterable(readout_error) and list(map(is_probability, readout_error)) == [True, True]
        ):
            raise ValueError(
                f"readout_error must be two chances (p01, p10) in [0, 1], got {readout_error!r}"
            )

    def warn_if_costly(self, n_qubits: int) -> None:
        if self.noise.p and self.exact and n_qubits > _WIDEST_CHEAP_DENSITY_MATRIX:
            warnings.warn(
                f"noise_method='density' keeps {4**n_qubits:,} numbers for each sample and gate "
                f"at {n_qubits} qubits; noise_method='trajectories' is far cheaper",
                RuntimeWarning,
                stacklevel=4,
            )

    def run(self, layer: TorchLayer, inputs: Tensor) -> Tensor:
        """The outputs of `layer` under this noise."""
        qnode, weights = layer.qnode, weights_of(layer)
        if not self.noise.p:
            outputs: Tensor = layer(inputs)
        elif self.exact:
            outputs = run_qnode(self.noise.added_to(qnode), inputs, weights)
        else:
            outputs = mean_of_trajectories(qnode, inputs, weights, self.noise, self.n_trajectories)
        if self.readout_error is None:
            return outputs
        p01, p10 = map(float, self.readout_error)
        return (1 - p01 - p10) * outputs + (p10 - p01)
