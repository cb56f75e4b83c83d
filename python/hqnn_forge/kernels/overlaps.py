"""Kernels between given state vectors or density matrices. Does not load PennyLane."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hqnn_forge import _core
from hqnn_forge._checks import check_fits_in_memory
from hqnn_forge._tensors import check_finite_tensor, is_differentiated, to_tensor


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
    kernel = np.empty((len(left), len(left if right is None else right)))
    _core.fidelities(kernel, *_arrays(left, right))
    return torch.from_numpy(kernel)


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
    matrices = _arrays(left, right)
    if all(map(_are_hermitian, matrices)):
        # A symmetric matrix is orthogonal to an antisymmetric one, so their sum holds both.
        factors = [rho.real + rho.imag for rho in matrices]
    else:
        factors = [rho.view(np.float64) for rho in matrices]
    first, *other = (f.reshape(len(f), math.prod(f.shape[1:])) for f in factors)
    kernel = np.zeros((len(left), len(factors[-1])))
    _core.add_gram(kernel, first, other[0] if other else None)
    return torch.from_numpy(kernel)


def check_kernel_fits(n_rows: int, n_columns: int) -> None:
    check_fits_in_memory(
        f"a {n_rows:,} x {n_columns:,} kernel",
        8 * n_rows * n_columns,
        "compute it a block of rows at a time, or on a subsample",
    )


def _arrays(*states: Tensor | None) -> list[NDArray[np.complex128]]:
    return [given.contiguous().numpy(force=True) for given in states if given is not None]


def _are_hermitian(matrices: NDArray[np.complex128]) -> bool:
    """To rounding. A mixture with generic weights is Hermitian only if each matrix is."""
    weights = np.cos(np.arange(len(matrices)))
    parts = matrices.view(np.float64)  # einsum, as BLAS would leave threads spinning
    mixture = np.einsum("m,mij->ij", weights, parts).view(np.complex128)
    return bool(np.abs(mixture - mixture.conj().T).sum() <= 1e-13 * np.abs(mixture).sum())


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
        # In NumPy: after a large operation torch's threads spin, in the way of the core's.
        if is_differentiated(states) or not np.isfinite(_arrays(states)[0].view(np.float64)).all():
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
    return any(given is not None and is_differentiated(given) for given in states)


def _differentiable_gram(
    entries: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor | None
) -> Tensor:
    kernel = entries(x, x if y is None else y)
    return kernel.triu() + kernel.triu(1).T if y is None else kernel
