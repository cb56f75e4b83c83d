"""Data re-uploading: the features enter again before each trainable block."""

from torch import Tensor, nn

from hqnn_forge._checks import check_choice
from hqnn_forge._engine import BuiltIn

from ._ansatz import ROTATIONS, Ansatz, Measurements
from .backend import DEFAULT_DEVICE, DEFAULT_METHOD
from .base import EncodingLayer


def reuploading_circuit(
    ansatz: Ansatz, rotation: str, inputs: Tensor, weights: Tensor
) -> Measurements:
    return _upload(ansatz, rotation, inputs, weights, None)


def scaled_reuploading_circuit(
    ansatz: Ansatz, rotation: str, inputs: Tensor, weights: Tensor, input_scaling: Tensor
) -> Measurements:
    return _upload(ansatz, rotation, inputs, weights, input_scaling)


def _upload(
    ansatz: Ansatz, rotation: str, inputs: Tensor, weights: Tensor, scaling: Tensor | None
) -> Measurements:
    for layer in range(ansatz.n_layers):
        row = layer - _n_unscaled_uploads(rotation)
        for wire in range(ansatz.n_qubits):
            angle = inputs[..., wire]
            if scaling is not None and row >= 0:
                angle = scaling[row, wire] * angle
            ROTATIONS[rotation](angle, wire)
        ansatz.apply_block(weights, layer)
    return ansatz.measure()


def _n_unscaled_uploads(rotation: str) -> int:
    """The first RZ upload only gives |0⟩ a phase, so a scale for it could never train."""
    return 1 if rotation == "Z" else 0


class DataReuploadingLayer(EncodingLayer):
    """Turns qubit ``i`` by feature ``i`` before every trainable block.

    Each upload adds to the frequencies that the output can have in a feature.

    Parameters
    ----------
    rotation : {"X", "Y", "Z"}
        The axis of the uploads. "Z" needs at least two layers.
    trainable_input_scaling : bool
        Multiply each uploaded angle by an entry of ``qlayer.input_scaling``, which starts at 1.
        Its shape is (n_layers, n_qubits); with "Z" the first upload has no row.

    See Also
    --------
    QuantumEncodingLayer : The other parameters, and the attributes.
    """

    def __init__(
        self,
        n_qubits: int = 8,
        n_layers: int = 2,
        rotation: str = "X",
        device_name: str = DEFAULT_DEVICE,
        diff_method: str = DEFAULT_METHOD,
        trainable_input_scaling: bool = False,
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
        check_choice("rotation", rotation, ROTATIONS)
        if rotation == "Z" and n_layers == 1:
            raise ValueError("rotation='Z' would ignore the input with n_layers=1; use 2 or more")
        self.rotation = rotation
        self.trainable_input_scaling = trainable_input_scaling
        shapes = {"weights": self._ansatz.weight_shape}
        if trainable_input_scaling:
            shapes["input_scaling"] = (self.n_layers - _n_unscaled_uploads(rotation), self.n_qubits)
            self._attach(BuiltIn(scaled_reuploading_circuit, self._ansatz, rotation), shapes)
            nn.init.ones_(self.qlayer.input_scaling)
        else:
            self._attach(BuiltIn(reuploading_circuit, self._ansatz, rotation), shapes)
