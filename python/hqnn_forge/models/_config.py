"""A classifier's constructor arguments: which go together, and the layer that they describe."""

from typing import Any

from torch import nn

from hqnn_forge import encoding
from hqnn_forge._checks import check_choice, check_count, check_number
from hqnn_forge._limits import MAX_LAYER_QUBITS
from hqnn_forge.encoding.backend import check_seed, requested_backend, resolve_backend
from hqnn_forge.encoding.base import EncodingLayer

Config = dict[str, Any]

ACTIVATIONS = {"tanh": nn.Tanh, "sigmoid": nn.Sigmoid}
DEFAULT_INIT_STD = 0.1

_LAYER_OPTIONS = (
    "n_qubits",
    "n_layers",
    "entangler",
    "readout",
    "noise_level",
    "noise_position",
    "noise_method",
    "noise_trajectories",
    "shots",
    "noise_channel",
    "seed",
    "readout_error",
)


def checked_config(arguments: Config) -> Config:
    """A constructor's ``locals()`` as the model's record. The layer checks its own options."""
    config = {name: value for name, value in arguments.items() if name not in ("self", "__class__")}
    check_count("n_input_features", config["n_input_features"])
    check_count("n_qubits", config["n_qubits"], minimum=2, maximum=MAX_LAYER_QUBITS)
    check_seed("init_seed", config["init_seed"])
    check_choice(
        "encoding_type", config["encoding_type"], ("angle", "iqp", "amplitude", "reuploading")
    )
    check_choice("init_strategy", config["init_strategy"], ("restricted", "block_local", "normal"))
    check_choice("encoder_activation", config["encoder_activation"], ACTIVATIONS)
    for name in ("dropout_p", "init_std"):
        check_number(name, config[name])
    if config["dropout_p"] >= 1:
        raise ValueError(f"dropout_p must be in [0, 1), got {config['dropout_p']!r}")
    if config["init_std"] == 0:
        raise ValueError(f"init_std must be positive, got {config['init_std']!r}")
    if not isinstance(encoder := config["classical_encoder"], nn.Module | None):
        raise TypeError(f"classical_encoder must be a torch.nn.Module, got {encoder!r}")
    _refuse_ignored_options(config)
    if not config["use_classical_encoder"]:
        _check_width_without_encoder(config)
    config["device_name"], config["diff_method"] = requested_backend(
        config["device_name"], config["diff_method"], config["shots"], _trains_amplitudes(config)
    )
    return config


def circuit_width(config: Config) -> int:
    """The most features that the quantum layer takes."""
    n_qubits = int(config["n_qubits"])
    return 1 << n_qubits if config["encoding_type"] == "amplitude" else n_qubits


def make_quantum_layer(config: Config) -> EncodingLayer:
    options = {name: config[name] for name in _LAYER_OPTIONS}
    options["device_name"], options["diff_method"] = resolve_backend(
        config["device_name"],
        config["diff_method"],
        config["n_qubits"],
        config["shots"],
        _trains_amplitudes(config),
    )
    match config["encoding_type"]:
        case "angle":
            return encoding.QuantumEncodingLayer(rotation=config["embedding_rotation"], **options)
        case "iqp":
            return encoding.IQPEncodingLayer(**options)
        case "amplitude":
            width = None if config["use_classical_encoder"] else config["n_input_features"]
            return encoding.AmplitudeEncodingLayer(n_features=width, **options)
        case _:
            return encoding.DataReuploadingLayer(
                rotation=config["embedding_rotation"],
                trainable_input_scaling=config["trainable_input_scaling"],
                **options,
            )


def _trains_amplitudes(config: Config) -> bool:
    return config["encoding_type"] == "amplitude" and bool(config["use_classical_encoder"])


def _refuse_ignored_options(config: Config) -> None:
    for name, default, governor, values in (
        ("init_std", DEFAULT_INIT_STD, "init_strategy", ["normal"]),
        ("embedding_rotation", "X", "encoding_type", ["angle", "reuploading"]),
        ("trainable_input_scaling", False, "encoding_type", ["reuploading"]),
        ("encoder_activation", "tanh", "use_classical_encoder", [True]),
        ("classical_encoder", None, "use_classical_encoder", [True]),
    ):
        if config[name] != default and config[governor] not in values:
            raise ValueError(
                f"{name}={config[name]!r} needs {governor}={' or '.join(map(repr, values))}, "
                f"got {config[governor]!r}"
            )


def _check_width_without_encoder(config: Config) -> None:
    width, most = config["n_input_features"], circuit_width(config)
    pads = config["encoding_type"] == "amplitude"
    if width > most or (width < most and not pads):
        raise ValueError(
            f"without a classical encoder, n_input_features must be {'at most ' if pads else ''}"
            f"{most} for {config['n_qubits']} qubits, got {width}"
        )
