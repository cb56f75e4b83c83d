"""Normal draws whose spread shrinks with the width and depth of the circuit."""

import math
import warnings

import torch

from .spread import block_local_stds, restricted_std

_UNIFORM_STD = 2 * math.pi / math.sqrt(12)


def restricted_normal_init_(
    tensor: torch.Tensor, n_qubits: int, n_layers: int, scale: float = math.pi
) -> torch.Tensor:
    """Fill `tensor` from N(0, σ²), with ``σ = scale / √(n_qubits · n_layers)``.

    Parameters
    ----------
    tensor : Tensor
        Filled in place from the global torch generator, outside autograd.
    n_qubits, n_layers : int
        The circuit's width and depth.
    scale : float
        σ for one qubit and one layer.

    Returns
    -------
    Tensor
        `tensor` itself.

    Warns
    -----
    UserWarning
        If σ is no smaller than the spread of a uniform draw on [0, 2π).
    """
    std = restricted_std(n_qubits, n_layers, scale)
    _warn_if_unrestricted(std)
    with torch.no_grad():
        return tensor.normal_(0, std)


def block_local_init_(tensor: torch.Tensor, n_qubits: int, scale: float = math.pi) -> torch.Tensor:
    """Fill layer ℓ of `tensor` from N(0, σ²), with ``σ = scale / √(n_qubits · (n_layers + ℓ))``.

    Parameters
    ----------
    tensor : Tensor of shape (n_layers, ...)
        Filled in place from the global torch generator, outside autograd.
    n_qubits : int
        The circuit's width.
    scale : float
        σ for one qubit and one layer.

    Returns
    -------
    Tensor
        `tensor` itself.

    Warns
    -----
    UserWarning
        If the first layer's σ is no smaller than the spread of a uniform draw on [0, 2π).
    """
    if tensor.ndim == 0 or len(tensor) == 0:
        raise ValueError(f"tensor must hold at least one layer, got shape {tuple(tensor.shape)}")
    stds = block_local_stds(n_qubits, len(tensor), scale)
    _warn_if_unrestricted(stds[0])
    with torch.no_grad():
        tensor.normal_(0, 1)
        for index, std in enumerate(stds):
            tensor[index] *= std
    return tensor


def _warn_if_unrestricted(std: float) -> None:
    if std >= (1 - 1e-9) * _UNIFORM_STD:  # the two are equal at n_qubits · n_layers = 3
        warnings.warn(
            f"a standard deviation of {std:.3g} restricts nothing, since a uniform draw on "
            f"[0, 2π) has {_UNIFORM_STD:.3g}; lower scale for so small a circuit",
            stacklevel=3,
        )
