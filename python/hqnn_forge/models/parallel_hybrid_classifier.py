"""The parallel classifier: a classical network runs beside the circuit."""

import torch
from torch import Tensor, nn

from hqnn_forge._checks import check_count
from hqnn_forge.encoding.backend import DEFAULT_DEVICE, DEFAULT_METHOD

from ._base import HybridClassifier, checked_linear, linear_layers
from ._config import DEFAULT_INIT_STD


class ParallelHybridClassifier(HybridClassifier):
    """A classifier whose head reads a two-layer ReLU network first, then the circuit.

    Parameters
    ----------
    classical_hidden_dim : int
        The width of both layers of ``classical_branch``.

    See Also
    --------
    HybridBinaryClassifier : The other parameters.
    """

    def __init__(
        self,
        n_input_features: int = 8,
        n_qubits: int = 8,
        n_layers: int = 2,
        *,
        use_classical_encoder: bool = True,
        dropout_p: float = 0.0,
        device_name: str = DEFAULT_DEVICE,
        diff_method: str = DEFAULT_METHOD,
        init_strategy: str = "restricted",
        encoding_type: str = "angle",
        embedding_rotation: str = "X",
        entangler: str = "ring",
        readout: str = "all",
        encoder_activation: str = "tanh",
        init_std: float = DEFAULT_INIT_STD,
        noise_level: float = 0.0,
        noise_position: str = "all",
        init_seed: int | None = None,
        classical_encoder: nn.Module | None = None,
        noise_method: str = "density",
        noise_trajectories: int = 1,
        trainable_input_scaling: bool = False,
        shots: int | None = None,
        noise_channel: str = "depolarizing",
        seed: int | None = None,
        readout_error: tuple[float, float] | None = None,
        classical_hidden_dim: int = 16,
    ) -> None:
        super().__init__(locals())

    def _features(self, x: Tensor) -> Tensor:
        return torch.cat([self.classical_branch(x), super()._features(x)], dim=-1)

    def _build_branch(self) -> int:
        width = check_count("classical_hidden_dim", self._config["classical_hidden_dim"])
        self.classical_hidden_dim = width
        self.classical_branch = nn.Sequential(
            checked_linear(self.n_input_features, width),
            nn.ReLU(),
            checked_linear(width, width),
            nn.ReLU(),
        )
        return width

    def _initialise(self) -> None:
        for linear in linear_layers(self.classical_branch):
            nn.init.kaiming_uniform_(linear.weight, nonlinearity="relu")
            nn.init.zeros_(linear.bias)
        super()._initialise()
