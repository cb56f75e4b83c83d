"""How well a kernel fits binary labels. Does not load PennyLane."""

import math
from typing import Any

import torch
from torch import Tensor

from hqnn_forge import _core
from hqnn_forge._checks import positive_class, to_numpy
from hqnn_forge._tensors import check_finite_tensor, is_differentiated, to_tensor

# The relative error allowed for in a kernel's entries, in units of their dtype's epsilon.
# Each entry is itself a rounded sum, so it is off by more than one unit.
_ENTRY_ERROR = 8


def kernel_target_alignment(K: Any, y: Any) -> Tensor:
    """The centred alignment of a kernel with labels (Cortes, Mohri and Rostamizadeh, 2012).

    It is the cosine between ``H K H`` and ``H y yᵀ H``, where ``H = I − 11ᵀ/M`` and `y` is ±1.

    Parameters
    ----------
    K : array-like of shape (M, M)
        Finite, on any scale.
    y : array-like of M labels
        0/1 or -1/+1, with both classes present.

    Returns
    -------
    Tensor
        A float64 scalar in [-1, 1], differentiable in `K`. An overlap that the rounding of the
        entries could explain gives exactly 0, so a positive semi-definite kernel is in [0, 1].

    Examples
    --------
    >>> kernel_target_alignment([[1.0, 0.0], [0.0, 1.0]], [0, 1]).item()
    1.0
    """
    kernel = to_tensor("K", K)
    if kernel.ndim != 2 or kernel.shape[0] != kernel.shape[1]:
        raise ValueError(f"K must be a square matrix, got shape {tuple(kernel.shape)}")
    if kernel.is_complex():
        raise TypeError(f"K must be real, got {kernel.dtype}")
    labels = torch.from_numpy(positive_class(y, len(kernel))).double()
    labels -= labels.mean()
    epsilon = torch.finfo(kernel.dtype if kernel.is_floating_point() else torch.float64).eps

    kernel = kernel.to("cpu", torch.float64)
    overlap, squares, largest = _centred_products(kernel, labels)
    if not (1e-100 < largest < 1e100 and squares.isfinite()):  # the squares must fit in float64
        check_finite_tensor("K", kernel)
        kernel = kernel / math.ldexp(0.5, math.frexp(largest)[1])  # exact, as a power of two
        overlap, squares, largest = _centred_products(kernel, labels)
    doubt, sizes = overlap.abs() / (_ENTRY_ERROR * epsilon), labels.abs()
    # The first bound is looser than the second, and takes no pass over the kernel.
    if doubt <= largest * sizes.sum() ** 2 and doubt <= sizes @ kernel.detach().abs() @ sizes:
        return 0 * overlap.abs()  # still part of the graph
    cosine: Tensor = overlap / (squares.sqrt() * labels.square().sum())
    return cosine.clamp(-1, 1)


def _centred_products(kernel: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, float]:
    """The centred kernel's inner products with the labels' and itself, and K's largest entry."""
    if not is_differentiated(kernel):
        *products, largest = _core.centred_products(to_numpy(kernel), labels.numpy())
        overlap, squares = torch.tensor(products, dtype=torch.float64)
        return overlap, squares, largest
    centred = kernel - kernel[0, 0].item()  # exact for a nearly constant kernel, as means are not
    centred -= centred.mean(dim=0)
    centred -= centred.mean(dim=1, keepdim=True)
    flat = centred.ravel()
    return labels @ centred @ labels, flat.dot(flat), kernel.detach().abs().max().item()
