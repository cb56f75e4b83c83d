"""Kernels between given state vectors or density matrices. Does not load PennyLane."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hqnn_forge import _core
from hqnn_forge._checks import check_fits_in_memory
from hqnn_forge._tensors import check_finite_tensor, to_tensor

_TILE = 256  # enough for a matrix product at full speed


def kernel_from_states(states_x: Any, states_y: Any = None) -> Tensor:
    """The fidelity kernel ``K[i, j] = |⟨ψ_i, φ_j⟩|²``. The states are not normalised first.

    Parameters
    ----------
    states_x : array-like of shape (M, N)
    states_y : array-like of shape (M', N), optional
        If left out, `states_x`, and the result is exactly symmetric.

    Returns
    -------
    Tensor of shape (M, M')
        float64, differentiable in the states.

    Examples
    --------
    >>> kernel_from_states([[1, 0], [0.6, 0.8j]]).round(decimals=6).tolist()
    [[1.0, 0.36], [0.36, 1.0]]
    """
    left, right = _as_states("states", states_x, states_y, ndim=2)
    if _carry_gradients(left, right):
        return _differentiable_gram(_fidelities, left, right)
    return torch.from_numpy(_tiled_fidelities(left, right))


def kernel_from_density_matrices(rho_x: Any, rho_y: Any = None) -> Tensor:
    """The kernel ``K[i, j] = Tr(ρ_i σ_j)``. Its diagonal holds the purities, not ones.

    Parameters
    ----------
    rho_x : array-like of shape (M, N, N)
    rho_y : array-like of shape (M', N, N), optional
        If left out, `rho_x`, and the result is exactly symmetric.

    Returns
    -------
    Tensor of shape (M, M')
        float64, differentiable in the matrices.
    """
    left, right = _as_states("rho", rho_x, rho_y, ndim=3)
    if _carry_gradients(left, right):
        return _differentiable_gram(lambda a, b: _real_parts(a) @ _real_parts(b).T, left, right)
    factors = [
        _real_parts(rho).contiguous().numpy(force=True) for rho in (left, right) if rho is not None
    ]
    kernel = np.zeros((len(left), len(factors[-1])))
    _core.add_gram(kernel, factors[0], None if right is None else factors[1])
    return torch.from_numpy(kernel)


def check_kernel_fits(n_rows: int, n_columns: int) -> None:
    check_fits_in_memory(
        f"a {n_rows:,} x {n_columns:,} kernel",
        8 * n_rows * n_columns,
        "compute it a block of rows at a time, or on a subsample",
    )


def _fidelities(left: Tensor, right: Tensor) -> Tensor:
    overlaps = left @ right.mH
    return overlaps.real.square() + overlaps.imag.square()


def _real_parts(matrices: Tensor) -> Tensor:
    """Re Σ a·conj(b) is the inner product of these rows, at half the cost of a complex one."""
    return torch.view_as_real(matrices).flatten(1)


def _as_states(stem: str, x: Any, y: Any, ndim: int) -> tuple[Tensor, Tensor | None]:
    def checked(name: str, values: Any) -> Tensor:
        states = to_tensor(name, values).to("cpu", torch.complex128).resolve_conj()
        if states.ndim != ndim or states.shape[1] != states.shape[-1]:
            shape = "(M" + ", N" * (ndim - 1) + ")"
            raise ValueError(f"{name} must have shape {shape}, got {tuple(states.shape)}")
        check_finite_tensor(name, states)
        return states

    left = checked(f"{stem}_x", x)
    right = None if y is None else checked(f"{stem}_y", y)
    if right is not None and right.shape[1] != left.shape[1]:
        raise ValueError(
            f"{stem}_x and {stem}_y must hold states of one size, "
            f"got shapes {tuple(left.shape)} and {tuple(right.shape)}"
        )
    check_kernel_fits(len(left), len(left if right is None else right))
    return left, right


def _carry_gradients(*states: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(s is not None and s.requires_grad for s in states)


def _differentiable_gram(
    entries: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor | None
) -> Tensor:
    kernel = entries(x, x if y is None else y)
    return kernel.triu() + kernel.triu(1).T if y is None else kernel


def _tiled_fidelities(x: Tensor, y: Tensor | None) -> NDArray[np.float64]:
    """In tiles that stay in the cache. Without `y`, the upper ones are mirrored.

    torch multiplies, as NumPy's threads would compete with its own; NumPy transposes far faster.
    """
    others = x if y is None else y
    kernel = np.empty((len(x), len(others)))
    for top in range(0, len(x), _TILE):
        for left in range(top if y is None else 0, len(others), _TILE):
            rows, columns = slice(top, top + _TILE), slice(left, left + _TILE)
            parts = (x[rows] @ others[columns].mH).numpy(force=True).view(np.float64)
            tile = np.square(parts, out=parts)[:, ::2] + parts[:, 1::2]
            if y is None:
                tile = np.maximum(tile, tile.T) if top == left else tile
                kernel[columns, rows] = tile.T
            kernel[rows, columns] = tile
    return kernel
