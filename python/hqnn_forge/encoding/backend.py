"""Which device and differentiation method a layer gets, and the QNode built on them."""

import warnings
from collections.abc import Callable
from typing import Any

import pennylane as qml

from hqnn_forge._checks import check_choice, check_count, is_integer


class _Omitted(str):
    """A default value that can be told from the same text passed on purpose."""


DEFAULT_DEVICE: str = _Omitted("lightning.qubit")
DEFAULT_METHOD: str = _Omitted("adjoint")

_METHODS = ("adjoint", "backprop", "parameter-shift", "finite-diff", "auto")
_WIDEST_FOR_DEFAULT_QUBIT = 12
_NATIVE_METHODS = {
    "default.qubit": "backprop",
    "default.mixed": "backprop",
    "lightning.qubit": "adjoint",
    "lightning.gpu": "adjoint",
    "lightning.kokkos": "adjoint",
}
_FALLBACKS = {
    "lightning.gpu": "lightning.qubit",
    "lightning.kokkos": "lightning.qubit",
    "lightning.qubit": "default.qubit",
}
_reported_missing: set[str] = set()


def requested_backend(
    device_name: str, diff_method: str, shots: int | None, trains_amplitudes: bool = False
) -> tuple[str, str]:
    """The two names as given, with "auto" for an omitted one whose default does not fit.

    `trains_amplitudes` says that gradients must pass through an amplitude embedding.
    """
    check_choice("diff_method", diff_method, _METHODS)
    defaults_fit = not (
        device_name in ("auto", "default.mixed")
        or diff_method in ("auto", "backprop")
        or shots is not None
        or trains_amplitudes
    )

    def requested(name: str) -> str:
        return "auto" if isinstance(name, _Omitted) and not defaults_fit else str(name)

    return requested(device_name), requested(diff_method)


def resolve_backend(
    device_name: str,
    diff_method: str,
    n_qubits: int,
    shots: int | None,
    trains_amplitudes: bool = False,
) -> tuple[str, str]:
    """The device and the method to use, neither of them "auto"."""
    device, method = requested_backend(device_name, diff_method, shots, trains_amplitudes)
    if device == "auto":
        needs_backprop = method == "backprop" or trains_amplitudes
        suits_lightning = method == "adjoint" or n_qubits > _WIDEST_FOR_DEFAULT_QUBIT
        device = "lightning.qubit" if suits_lightning and not needs_backprop else "default.qubit"
    if method == "auto":
        method = "parameter-shift" if shots else _NATIVE_METHODS.get(device, "parameter-shift")
    if shots and method != "parameter-shift":
        raise ValueError(f"shots={shots!r} needs diff_method='parameter-shift', got {method!r}")
    if trains_amplitudes and method != "backprop":
        raise ValueError(
            "an encoder in front of an amplitude layer trains only with diff_method='backprop', "
            f"got {method!r}; change the method or pass use_classical_encoder=False"
        )
    return device, method


def check_seed(name: str, seed: Any) -> int | None:
    """`seed` as an int, or None."""
    if seed is None:
        return None
    if not is_integer(seed):
        raise TypeError(f"{name} must be an integer or None, got {seed!r}")
    return int(seed)


def make_device(name: str, n_qubits: int, seed: int | None) -> qml.devices.Device:
    """The named device or, for a Lightning device that cannot be created, the next best."""
    if seed is not None:
        check_count("seed", seed, minimum=0)
    # Without a seed argument, even None, these would draw one from NumPy's global state. Other
    # devices may have no such argument.
    options = {"seed": seed} if name in _NATIVE_METHODS or seed is not None else {}
    try:
        return qml.device(name, wires=n_qubits, **options)
    except Exception as error:
        out_of_memory = isinstance(error, MemoryError) or "out of memory" in str(error).lower()
        if out_of_memory or name not in _FALLBACKS:
            raise
        if name not in _reported_missing:
            _reported_missing.add(name)
            message = f"{name} is not available, so {_FALLBACKS[name]} is used: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    return make_device(_FALLBACKS[name], n_qubits, seed)


def make_qnode(
    circuit: Callable[..., Any], device: qml.devices.Device, diff_method: str, shots: int | None
) -> qml.QNode:
    qnode = qml.QNode(circuit, device, interface="torch", diff_method=diff_method, shots=shots)
    # Only backprop differentiates a broadcast tape.
    return qnode if diff_method == "backprop" else qml.transforms.broadcast_expand(qnode)
