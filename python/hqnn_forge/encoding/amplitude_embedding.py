"""Amplitude encoding: the normalised features are the state."""

from typing import Any

import pennylane as qml
import torch
from torch import Tensor

from hqnn_forge._checks import check_count, check_fits_in_memory
from hqnn_forge._engine import BuiltIn
from hqnn_forge._tensors import all_rows_of

from ._ansatz import Ansatz, Measurements
from .backend import DEFAULT_DEVICE, DEFAULT_METHOD
from .base import EncodingLayer


def amplitude_circuit(ansatz: Ansatz, inputs: Tensor, weights: Tensor) -> Measurements:
    qml.AmplitudeEmbedding(inputs, wires=range(ansatz.n_qubits))
    ansatz.apply(weights)
    return ansatz.measure()


def _largest_entries(features: Tensor) -> Tensor:
    largest = features.detach().abs().amax(dim=-1, keepdim=True)
    if not largest.all():
        sample = (largest.flatten() == 0).nonzero()[0].item()
        raise ValueError(f"x must have no sample of zeros, which is no state; {sample} is one")
    return largest


class AmplitudeEncodingLayer(EncodingLayer):
    """Loads up to ``2**n_qubits`` features as amplitudes, then applies trainable blocks.

    Only the direction of a sample matters. Gradients with respect to the input need
    ``diff_method="backprop"``.

    Parameters
    ----------
    n_features : int, optional
        The input width, at most and by default ``2**n_qubits``.

    See Also
    --------
    QuantumEncodingLayer : The other parameters, and the attributes.
    """

    def __init__(
        self,
        n_qubits: int = 8,
        n_layers: int = 2,
        n_features: int | None = None,
        device_name: str = DEFAULT_DEVICE,
        diff_method: str = DEFAULT_METHOD,
        entangler: str = "ring",
        readout: str = "all",
        noise_level: float = 0.0,
        noise_position: str = "all",
        noise_method: str = "density",
        noise_trajectories: int = 1,
        shots: int | None = None,
        noise_channel: str = "depolarizing",
        seed: int | None = None,
        readout_error: tuple[float, float] | None = None,
    ) -> None:
        super().__init__(
            n_qubits, n_layers, device_name, diff_method, entangler, readout, noise_level,
            noise_position, noise_method, noise_trajectories, shots, noise_channel, seed,
            readout_error,
        )  # fmt: skip
        self.n_amplitudes: int = 2**self.n_qubits
        self.n_features = (
            self.n_amplitudes if n_features is None else check_count("n_features", n_features)
        )
        if self.n_features > self.n_amplitudes:
            raise ValueError(
                f"n_features must be at most {self.n_amplitudes} for {n_qubits} qubits, "
                f"got {n_features}"
            )
        check_fits_in_memory(
            f"a row for {n_qubits} qubits", 8 * self.n_features, "use fewer qubits"
        )
        circuit = BuiltIn(amplitude_circuit, self._ansatz)
        self._attach(circuit, {"weights": self._ansatz.weight_shape})

    def prepare_inputs(self, x: Any) -> Tensor:
        """Check `x`, pad it with zeros to ``n_amplitudes`` and give each sample norm 1.

        Raises
        ------
        ValueError
            If `x` has another width, or holds a NaN, an infinity or a sample of zeros.
        """
        features = super().prepare_inputs(x)
        # Half precision could not hold a norm as close to 1 as a state's has to be.
        features = features.to(torch.promote_types(features.dtype, torch.float32))
        check_fits_in_memory(
            f"padding x to {self.n_amplitudes:,} amplitudes",
            2 * features.shape[:-1].numel() * self.n_amplitudes * features.element_size(),
            "pass fewer rows at a time, or use fewer qubits",
        )
        norms = torch.linalg.vector_norm(features, dim=-1, keepdim=True)
        with all_rows_of(norms) as sizes:  # the squares may overflow or vanish
            is_extreme = not ((sizes > 1e-12) & (sizes < 1e12)).all()
        if is_extreme:
            features = features / _largest_entries(features)
            norms = torch.linalg.vector_norm(features, dim=-1, keepdim=True)
        amplitudes: Tensor = features / norms
        missing = self.n_amplitudes - self.n_features
        return torch.nn.functional.pad(amplitudes, (0, missing)) if missing else amplitudes

    def forward(self, x: Any) -> Tensor:
        """The expectations, of shape (..., n_outputs) and in the dtype of `x`."""
        wants_gradient = isinstance(x, Tensor) and x.requires_grad and torch.is_grad_enabled()
        if wants_gradient and self.diff_method != "backprop":
            raise RuntimeError(
                f"x requires a gradient, which diff_method={self.diff_method!r} cannot carry "
                "through an amplitude embedding; use diff_method='backprop' or detach x"
            )
        outputs = super().forward(x)
        was_widened = isinstance(x, Tensor) and x.dtype in (torch.float16, torch.bfloat16)
        return outputs.to(x.dtype) if was_widened else outputs
