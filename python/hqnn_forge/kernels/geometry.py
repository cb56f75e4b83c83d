"""Measures that judge any kernel matrix without labels. Loads neither torch nor PennyLane."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hqnn_forge._checks import check_finite, check_fits_in_memory, check_number, to_numbers

DEFAULT_REGULARIZATION = 1e-2

# The asymmetry and the negative eigenvalues put down to rounding, relative to a kernel's
# Frobenius norm. It is wide enough for a kernel that was computed in float32.
_ROUNDING = 1e-6
_BLOCK_ENTRIES = 2**13  # stays in cache, and is too short for BLAS to start threads


def geometric_difference(
    K_classical: Any, K_quantum: Any, *, regularization: float = DEFAULT_REGULARIZATION
) -> float:
    """How much better the quantum kernel could do on the labels that suit it best.

    With both kernels scaled to trace M, this is the regularised form of Huang et al.
    (Nature Communications 12, 2631, 2021)::

        g = ‖ √Kq √Kc (Kc + λ)⁻² √Kc √Kq ‖^½      (spectral norm)

    Where `g` is far below √M, the classical kernel learns about as well whatever the labels.
    A large `g` only leaves room for an advantage: it says nothing about the labels at hand.

    Parameters
    ----------
    K_classical, K_quantum : array-like of shape (M, M)
        Symmetric, positive semi-definite kernels of the same rows, on any scale.
    regularization : float
        λ. At 0 the classical kernel must be invertible, and `g` is then large even between two
        classical kernels.

    Returns
    -------
    float
        At most 1 for equal kernels, and at most √(M / 4λ) for any.

    Examples
    --------
    >>> round(geometric_difference([[1, 0], [0, 1]], [[1, 1], [1, 1]], regularization=0) ** 2, 9)
    2.0
    """
    check_number("regularization", regularization)
    classical, quantum = _square("K_classical", K_classical), _square("K_quantum", K_quantum)
    if classical.shape != quantum.shape:
        raise ValueError(
            "K_classical and K_quantum must be kernels of the same rows, "
            f"got shapes {classical.shape} and {quantum.shape}"
        )
    size = len(classical)
    check_fits_in_memory(
        f"the geometric difference of {size:,} rows", 48 * size**2, "use a subsample of the rows"
    )
    classical, quantum = _normalised("K_classical", classical), _normalised("K_quantum", quantum)

    values, vectors = np.linalg.eigh(classical)
    if regularization == 0 and values[0] <= size * np.finfo(float).eps * values[-1]:
        raise ValueError("K_classical is singular, so regularization must be above 0, got 0")
    values = values.clip(min=0)
    # The norm of A Aᵀ is that of Aᵀ A, which needs no square root of the quantum kernel.
    vectors *= np.sqrt(values) / (values + regularization)
    largest = np.linalg.eigvalsh(vectors.T @ quantum @ vectors)[-1]
    return math.sqrt(max(largest, 0))


def kernel_concentration(K: Any) -> float:
    """The variance of a kernel's off-diagonal entries.

    Near 0, all pairs of rows look alike, and telling them apart on hardware takes of the order
    of 1 / variance shots an entry. The kernel is not rescaled, and may be indefinite, as one
    estimated from shots is.

    Parameters
    ----------
    K : array-like of shape (M, M)
        With M at least 2.

    Examples
    --------
    >>> kernel_concentration([[1, 0.5, 0.5], [0.5, 1, 0.5], [0.5, 0.5, 1]])
    0.0
    """
    kernel = _square("K", K)
    size = len(kernel)
    if size < 2:
        raise ValueError("K must have at least 2 rows to have off-diagonal entries, got 1")
    flat = kernel.ravel(order="K")  # the transpose has the same entries, so neither order copies
    count, total, squares = size * (size - 1), 0.0, 0.0
    ones = np.ones(min(size**2, _BLOCK_ENTRIES))
    with np.errstate(invalid="ignore", over="ignore"):
        # One pass is accurate if the deviations are taken from a value near the mean.
        centre = flat[1 : size + 1].mean()
        for start in range(0, size**2, _BLOCK_ENTRIES):
            deviations = flat[start : start + _BLOCK_ENTRIES] - centre
            deviations[-start % (size + 1) :: size + 1] = 0  # the diagonal
            total += deviations @ ones[: len(deviations)]  # faster than a sum
            squares += deviations @ deviations
        if not math.isfinite(squares + kernel.trace()):
            check_finite("K", kernel)
            raise ValueError("K must have entries whose squares fit in float64; scale it down")
    return max(0.0, float(squares / count - (total / count) ** 2))


def _square(name: str, values: Any) -> NDArray[np.float64]:
    kernel = to_numbers(values)
    if kernel.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got {kernel.dtype} values")
    if kernel.ndim != 2 or not 0 < len(kernel) == kernel.shape[1]:
        raise ValueError(f"{name} must be a square matrix, got shape {kernel.shape}")
    return kernel.astype(np.float64, copy=False)


def _normalised(name: str, kernel: NDArray[np.float64]) -> NDArray[np.float64]:
    """`kernel` scaled to trace M, if it is symmetric and positive semi-definite."""
    check_finite(name, kernel)
    scale = np.abs(kernel).max()
    if scale == 0:
        raise ValueError(f"{name} is all zeros, so it cannot be scaled to trace M")
    unit: NDArray[np.float64] = kernel / scale
    tolerance = _ROUNDING * np.linalg.norm(unit)
    if np.abs(unit - unit.T).max() > tolerance:
        raise ValueError(f"{name} must be symmetric: a kernel between a set of rows and itself")
    try:
        np.linalg.cholesky(unit + tolerance * np.eye(len(unit)))
    except np.linalg.LinAlgError:
        raise ValueError(
            f"{name} must be positive semi-definite, but has the eigenvalue "
            f"{np.linalg.eigvalsh(unit)[0] * scale:.3g}; "
            "pennylane.kernels.threshold_matrix repairs a kernel estimated from shots"
        ) from None
    unit *= len(unit) / unit.trace()
    return unit
