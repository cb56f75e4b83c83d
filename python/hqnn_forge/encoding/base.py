"""What the layers share: their checks, their QNode and their forward pass."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from hqnn_forge._checks import check_count, check_gate_count
from hqnn_forge._engine import BuiltIn, EngineLayer
from hqnn_forge._limits import MAX_LAYER_QUBITS, MAX_SHOTS
from hqnn_forge._tensors import feature_tensor
from hqnn_forge.noise.block import in_noise_block
from hqnn_forge.noise.training import TrainingNoise

from ._ansatz import Ansatz
from .backend import check_seed, make_device, make_qnode, resolve_backend


class CircuitLayer(nn.Module):
    """A module around one circuit, `qlayer`, which a subclass supplies through `_attach`."""

    qlayer: EngineLayer
    n_outputs: int

    def __init__(
        self,
        n_qubits: int,
        n_layers: int,
        device_name: str,
        diff_method: str,
        shots: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        self.n_qubits = check_count("n_qubits", n_qubits, minimum=2, maximum=MAX_LAYER_QUBITS)
        self.n_layers = check_count("n_layers", n_layers)
        check_gate_count(f"n_layers={n_layers}", 2 * self.n_qubits * self.n_layers)
        self.n_features = self.n_qubits
        self.shots = None if shots is None else check_count("shots", shots, maximum=MAX_SHOTS)
        self.seed = check_seed("seed", seed)
        self.device_name, self.diff_method = resolve_backend(
            device_name, diff_method, self.n_qubits, self.shots
        )

    def _attach(
        self,
        circuit: BuiltIn,
        weight_shapes: dict[str, tuple[int, ...]],
        init_method: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        device = make_device(self.device_name, self.n_qubits, self.seed)
        self.device_name = device.name
        qnode = make_qnode(circuit, device, self.diff_method, self.shots)
        self.qlayer = EngineLayer(qnode, weight_shapes, init_method)

    def prepare_inputs(self, x: Any) -> Tensor:
        """Check `x`, of shape (..., n_features), and return what the circuit takes.

        Raises
        ------
        ValueError
            If `x` has another width, or holds a NaN or an infinity.
        """
        return feature_tensor(x, self.n_features)

    def forward(self, x: Any) -> Tensor:
        """The expectations, of shape (..., n_outputs) and in the dtype of `x`."""
        outputs: Tensor = self.qlayer(self.prepare_inputs(x))
        return outputs

    def extra_repr(self) -> str:
        names = ("n_qubits", "n_layers", "n_features", "n_outputs", "device_name", "diff_method")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


class EncodingLayer(CircuitLayer):
    """A layer whose embedding is followed by an `Ansatz`, and which can train under noise."""

    def __init__(
        self,
        n_qubits: int,
        n_layers: int,
        device_name: str,
        diff_method: str,
        entangler: str,
        readout: str,
        noise_level: float,
        noise_position: str,
        noise_method: str,
        noise_trajectories: int,
        shots: int | None,
        noise_channel: str,
        seed: int | None,
        readout_error: tuple[float, float] | None,
    ) -> None:
        super().__init__(n_qubits, n_layers, device_name, diff_method, shots, seed)
        self._ansatz = Ansatz(self.n_qubits, self.n_layers, entangler, readout)
        self.entangler = entangler
        self.readout = readout
        self.n_outputs = self._ansatz.n_outputs
        self.noise_level = noise_level
        self.noise_position = noise_position
        self.noise_channel = noise_channel
        self.noise_method = noise_method
        self.noise_trajectories = noise_trajectories
        self.readout_error = readout_error
        self._training_noise().warn_if_costly(self.n_qubits)

    def forward(self, x: Any) -> Tensor:
        """The expectations, of shape (..., n_outputs) and in the dtype of `x`."""
        noisy = self.training and (self.noise_level or self.readout_error is not None)
        if noisy and not in_noise_block(self.qlayer):
            return self._training_noise().run(self.qlayer, self.prepare_inputs(x))
        return super().forward(x)

    def _training_noise(self) -> TrainingNoise:
        # Read anew at each step, so that a schedule can change `noise_level` during training.
        return TrainingNoise(
            self.noise_level,
            self.noise_position,
            self.noise_channel,
            self.noise_method,
            self.noise_trajectories,
            self.readout_error,
            self.shots,
        )
