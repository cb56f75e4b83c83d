"""The serial classifier: every feature passes through the circuit."""

from torch import nn

from hqnn_forge.encoding.backend import DEFAULT_DEVICE, DEFAULT_METHOD

from ._base import HybridClassifier
from ._config import DEFAULT_INIT_STD


class HybridBinaryClassifier(HybridClassifier):
    """The logit ``head(dropout(quantum_layer(π · classical_encoder(x))))``.

    Parameters
    ----------
    n_input_features : int
        The width of `x`.
    n_qubits, n_layers : int
        The circuit's width, and its number of trainable blocks.
    use_classical_encoder : bool
        If false, `x` enters the circuit as it is, with no factor π.
    dropout_p : float
        The dropout rate before the head, in [0, 1).
    init_strategy : {"restricted", "block_local", "normal"}
        The first quantum weights: from `hqnn_forge.initializers`, or N(0, `init_std`²).
    encoding_type : {"angle", "iqp", "amplitude", "reuploading"}
        The layer of `hqnn_forge.encoding` to use.
    embedding_rotation : {"X", "Y", "Z"}
        That layer's `rotation`, for "angle" and "reuploading".
    encoder_activation : {"tanh", "sigmoid"}
        What bounds the encoder's output.
    init_std : float
        The spread of the "normal" strategy.
    init_seed : int, optional
        Fixes the first weights, and leaves torch's global generator as it was.
    classical_encoder : torch.nn.Module, optional
        Replaces the encoder's linear map. It is used as it is, not copied or initialised.

    See Also
    --------
    hqnn_forge.encoding.QuantumEncodingLayer : The other parameters, which go to the layer.

    Examples
    --------
    >>> HybridBinaryClassifier.published_shnn().count_parameters()
    122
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
    ) -> None:
        super().__init__(locals())
