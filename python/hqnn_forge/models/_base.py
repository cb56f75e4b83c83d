"""What the two classifiers share: construction, initialisation and prediction."""

import copy
import math
import warnings
from typing import Any, Self

import torch
from torch import Tensor, nn

from hqnn_forge._checks import check_fits_in_memory
from hqnn_forge._engine import undisturbed
from hqnn_forge._tensors import feature_tensor
from hqnn_forge.initializers import block_local_init_, restricted_normal_init_

from ._config import ACTIVATIONS, Config, checked_config, circuit_width, make_quantum_layer


def checked_linear(n_inputs: int, n_outputs: int) -> nn.Linear:
    what = f"a linear layer of {n_inputs:,} inputs and {n_outputs:,} outputs"
    check_fits_in_memory(what, 4 * n_inputs * n_outputs, "make the model narrower")
    return nn.Linear(n_inputs, n_outputs)


class HybridClassifier(nn.Module):
    """Encoder, quantum layer, dropout and linear head, built from a constructor's arguments."""

    def __init__(self, arguments: Config) -> None:
        super().__init__()
        self._config = config = checked_config(arguments)
        self.n_input_features = int(config["n_input_features"])
        self.n_qubits = int(config["n_qubits"])
        self.n_layers: int = config["n_layers"]
        self.use_classical_encoder: bool = config["use_classical_encoder"]
        self.encoder_activation: str = config["encoder_activation"]
        self.init_strategy: str = config["init_strategy"]
        self.init_std: float = config["init_std"]

        seed = config["init_seed"]
        with torch.random.fork_rng(devices=[], enabled=seed is not None):
            n_classical = self._build_branch()
            self.classical_encoder = self._make_encoder()
            self.quantum_layer = make_quantum_layer(config)
            self.dropout = nn.Dropout(config["dropout_p"]) if config["dropout_p"] else nn.Identity()
            self.head = nn.Linear(n_classical + self.quantum_layer.n_outputs, 1)
            if seed is not None:
                torch.default_generator.manual_seed(int(seed))
            self._initialise()

    @classmethod
    def published_shnn(cls, **overrides: Any) -> Self:
        """The published SHNN configuration, with any constructor argument overridden.

        It has RY embedding, strongly entangling blocks, one readout, a sigmoid encoder and
        normally distributed weights.
        """
        published: Config = {
            "embedding_rotation": "Y",
            "entangler": "strongly_entangling",
            "readout": "first",
            "encoder_activation": "sigmoid",
            "init_strategy": "normal",
        }
        return cls(**published | overrides)

    def forward(self, x: Any) -> Tensor:
        """Logits of shape (batch, 1), for `x` of shape (batch, n_input_features)."""
        rows = feature_tensor(x, self.n_input_features).to(self.head.weight.dtype)
        logits: Tensor = self.head(self.dropout(self._features(rows)))
        return logits

    def predict_proba(self, x: Any) -> Tensor:
        """The probability of class 1, of shape (batch,), in eval mode and without gradients."""
        with undisturbed(self), torch.no_grad():
            return torch.sigmoid(self(x)).squeeze(-1)

    def predict(self, x: Any, threshold: float = 0.5) -> Tensor:
        """Labels of shape (batch,): 1 where `predict_proba` is at least `threshold`, else 0."""
        return (self.predict_proba(x) >= threshold).long()

    def count_parameters(self, trainable_only: bool = True) -> int:
        """The number of parameter entries, classical and quantum."""
        return sum(p.numel() for p in self.parameters() if p.requires_grad or not trainable_only)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments: ``type(m)(**m.get_config())`` rebuilds the architecture."""
        return copy.deepcopy(self._config)

    def _features(self, x: Tensor) -> Tensor:
        """What the head reads."""
        encoded = math.pi * self.classical_encoder(x) if self.use_classical_encoder else x
        features: Tensor = self.quantum_layer(encoded)
        return features

    def _build_branch(self) -> int:
        """Add any classical branch beside the circuit, and return its width."""
        return 0

    def _make_encoder(self) -> nn.Module:
        if not self.use_classical_encoder:
            return nn.Identity()
        width = circuit_width(self._config)
        if (encoder := self._config["classical_encoder"]) is None:
            encoder = checked_linear(self.n_input_features, width)
        else:
            _check_custom_encoder(encoder, self.n_input_features, width)
        return nn.Sequential(encoder, ACTIVATIONS[self.encoder_activation]())

    def _initialise(self) -> None:
        has_own_encoder = self._config["classical_encoder"] is None
        encoder = linear_layers(self.classical_encoder) if has_own_encoder else []
        for linear in (*encoder, self.head):
            nn.init.xavier_uniform_(linear.weight)
            nn.init.zeros_(linear.bias)
        weights = self.quantum_layer.qlayer.weights
        match self.init_strategy:
            case "restricted":
                restricted_normal_init_(weights, self.n_qubits, self.n_layers)
            case "block_local":
                block_local_init_(weights, self.n_qubits)
            case "normal":
                nn.init.normal_(weights, 0, self.init_std)


def linear_layers(module: nn.Module) -> list[nn.Linear]:
    return [child for child in module.children() if isinstance(child, nn.Linear)]


def _check_custom_encoder(encoder: nn.Module, n_inputs: int, n_outputs: int) -> None:
    rule = f"classical_encoder must map shape (2, {n_inputs}) to (2, {n_outputs})"
    try:
        with undisturbed(encoder), torch.no_grad():
            output = encoder(torch.zeros(2, n_inputs))
    except Exception as error:
        raise ValueError(f"{rule}, but it raised {error!r}") from error
    found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
    if found != (2, n_outputs):
        raise ValueError(f"{rule}, got {found}")

    last = encoder
    while isinstance(last, nn.Sequential) and len(last):
        last = last[-1]
    if isinstance(last, nn.Tanh | nn.Sigmoid):
        warnings.warn(
            f"classical_encoder ends in {last}, and encoder_activation follows it: "
            "the angles are squashed twice and cover only part of their range",
            stacklevel=5,
        )
