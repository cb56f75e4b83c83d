"""The quantum neural tangent kernel, and its mean along a training path."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import nnls
from torch import Tensor

from hqnn_forge import _core, _progress
from hqnn_forge._checks import check_fits_in_memory, positive_class
from hqnn_forge._engine import (
    FlatParameters,
    Forward,
    Jacobians,
    Model,
    exclusively,
    model_of,
    row_blocks,
    threads,
    undisturbed,
)
from hqnn_forge._tensors import check_finite_tensor, real_tensor

from .overlaps import check_kernel_fits
from .paths import WeightPath

CALL_BYTES = 2**23
"""The Jacobians that one call of the engine makes. It holds several times as much meanwhile."""
TILE_BYTES = 2**26
"""The Jacobians that are kept for reuse. Any beyond these are computed again."""


def tangent_kernel(
    model: Any, X: Any, Y: Any = None, *, n_jobs: int | None = None, forward: Forward | None = None
) -> Tensor:
    """The neural tangent kernel at the model's current weights.

    ``K[i, j]`` sums, over the outputs and all trainable parameters, quantum and classical, the
    products of the derivatives at ``X[i]`` and at ``Y[j]``. The model runs in eval mode.

    Parameters
    ----------
    model : torch.nn.Module
        A layer, a classifier, or any module that calls QNodes.
    X, Y : array-like of shapes (M, ...) and (N, ...), or DataLoader
        `Y` defaults to `X`, and the result is then exactly symmetric.
    n_jobs : int, optional
        Threads, counted as in scikit-learn; by default all cores. The result does not depend on it.
    forward : callable, optional
        ``forward(model, X)``, for a model that is not called as ``model(X)``.

    Returns
    -------
    Tensor of shape (M, N)

    Examples
    --------
    >>> from hqnn_forge.encoding import IsingEncodingLayer
    >>> tangent_kernel(IsingEncodingLayer(3, 2), torch.rand(5, 3), torch.rand(2, 3)).shape
    torch.Size([5, 2])
    """
    found, data = model_of(model, X, forward)
    with exclusively:
        current = FlatParameters(found.module).read()
    check_finite_tensor("the model's weights", current)
    return path_kernel(found, WeightPath(current[None]), data, Y, n_jobs=n_jobs)


def path_kernel(
    model: Any,
    path: WeightPath,
    X: Any,
    Y: Any = None,
    *,
    weights: Any = None,
    n_jobs: int | None = None,
    forward: Forward | None = None,
) -> Tensor:
    """The mean of the tangent kernels along a path (Incudini et al., arXiv:2212.11826).

    Memory is the result and a bounded block of Jacobians, however long the path is. The model is
    left as it was.

    Parameters
    ----------
    model, X, Y, n_jobs, forward
        As for `tangent_kernel`.
    path : WeightPath
        Usually ``train_path(...).thin()``.
    weights : array-like of shape (steps,), optional
        Gives the weighted sum of the kernels instead of their mean.

    Returns
    -------
    Tensor of shape (M, N)

    Examples
    --------
    >>> from hqnn_forge.encoding import IsingEncodingLayer
    >>> path = WeightPath(torch.rand(10, 4))
    >>> path_kernel(IsingEncodingLayer(3, 2), path.thin(), torch.rand(5, 3)).shape
    torch.Size([5, 5])
    """
    with threads(n_jobs), _Jacobians.along(model, path, X, forward) as jacobians:
        left = jacobians.data
        right = left if Y is None else jacobians.model.checked("Y", Y)
        if right.shape[1:] != left.shape[1:]:
            raise ValueError(f"Y must have rows like those of X, {left.shape}, got {right.shape}")
        shares = _shares(weights, len(path))
        check_kernel_fits(len(left), len(right))

        n_bytes = 8 * len(left) * len(right)
        square = np.array_equal(left, right)
        lefts, rights = (
            row_blocks(len(rows), 8 * jacobians.depth, max(TILE_BYTES, n_bytes))
            for rows in (left, right)
        )
        tiles = [(a, b) for a in lefts for b in rights if not square or a.start <= b.start]
        kernel = np.zeros((len(left), len(right)))
        with _progress.task("Tangent kernels") as update:
            for done, (a, b) in enumerate(tiles):
                tile = np.ascontiguousarray(kernel[a, b])
                sides = [(left, a)] if square and a == b else [(left, a), (right, b)]
                for share in _add_kernels(tile, jacobians, shares, sides):
                    update((done + share) / len(tiles))
                if len(tiles) > 1:
                    kernel[a, b] = tile
                    if square:
                        kernel[b, a] = tile.T
    return torch.from_numpy(kernel)


def _shares(weights: Any, n_steps: int) -> Tensor:
    if weights is None:
        return torch.full((n_steps,), 1 / n_steps, dtype=torch.float64)
    shares = real_tensor("weights", weights)
    if shares.shape != (n_steps,):
        raise ValueError(
            f"weights must have one value for each of the path's {n_steps} rows, "
            f"got shape {tuple(shares.shape)}"
        )
    check_finite_tensor("weights", shares)
    return shares


def _add_kernels(
    kernel: NDArray[np.float64],
    jacobians: "_Jacobians",
    shares: Tensor,
    sides: list[tuple[NDArray[Any], slice]],
) -> Iterator[float]:
    """Add the weighted tangent kernels, a few steps at a time, and yield the finished share."""
    n_rows, n_done = sum(rows.stop - rows.start for _, rows in sides), 0
    for sign in (1, -1):
        steps = (sign * shares > 0).nonzero()[:, 0]
        for block in row_blocks(len(steps), 8 * n_rows * jacobians.depth, CALL_BYTES):
            roots = shares[steps[block], None].abs().sqrt().numpy()
            factors = (jacobians.at(steps[block], *side).numpy() for side in sides)
            left, *right = (np.multiply(f, roots, out=f).reshape(len(f), -1) for f in factors)
            _core.add_gram(kernel, left, right[0] if right else None, sign)
            n_done += len(roots)
            yield n_done / int(shares.count_nonzero())


def alignment_weights(
    model: Any, path: WeightPath, X: Any, y: Any, *, forward: Forward | None = None
) -> Tensor:
    """The weights for `path_kernel` that maximise its centred alignment with the labels.

    This is multiple kernel learning after Cortes, Mohri and Rostamizadeh (2012). Its time grows
    with the square of the path's length, so thin the path first.

    Parameters
    ----------
    model, path, X, forward
        As for `path_kernel`.
    y : array-like of M labels
        0/1 or -1/+1, with both classes present.

    Returns
    -------
    Tensor of shape (steps,)
        Non-negative, and summing to 1. They are equal if no step's kernel aligns at all.
    """
    with _Jacobians.along(model, path, X, forward) as jacobians:
        n_rows, n_steps = len(jacobians.data), len(path)
        labels = torch.from_numpy(positive_class(y, n_rows)).double()
        step_bytes = 8 * n_rows * jacobians.depth
        check_fits_in_memory(
            f"aligning {n_steps:,} steps on {n_rows:,} rows",
            4 * step_bytes + 5 * 8 * n_steps**2,
            "thin the path, or use fewer rows",
        )

        def centred(steps: slice) -> Tensor:
            factors = (
                jacobians.at(steps, jacobians.data, slice(0, n_rows)).transpose(0, 1).contiguous()
            )
            factors -= factors[:, :1].clone()  # exact for equal rows, as their mean is not
            return factors.sub_(factors.mean(dim=1, keepdim=True))

        products = torch.zeros(n_steps, n_steps, dtype=torch.float64)
        overlaps = torch.zeros(n_steps, dtype=torch.float64)
        tiles = row_blocks(n_steps, step_bytes, TILE_BYTES)
        with _progress.task("Alignment weights") as update:
            for done, b in enumerate(tiles, 1):
                later = centred(b)
                overlaps[b] = (labels @ later).square().sum(dim=1)
                for a in tiles[:done]:
                    products[b, a] = _kernel_products(later, later if a == b else centred(a))
                update((done / len(tiles)) ** 2)
    return _best_mixture(products, overlaps)


def _kernel_products(left: Tensor, right: Tensor) -> Tensor:
    """The Frobenius products of the kernels J Jᵀ, for two stacks of Jacobians (steps, M, depth)."""
    products = np.zeros((len(left), len(right)))
    n_rows = left.shape[1]
    stacks = [left] if right is left else [left, right]
    for rows in row_blocks(n_rows, 8 * n_rows * (len(left) + len(right))):
        first, *other = ((stack[:, rows] @ stack.mT).flatten(1).numpy() for stack in stacks)
        _core.add_gram(products, first, other[0] if other else None)
    return torch.from_numpy(products)


def _best_mixture(products: Tensor, overlaps: Tensor) -> Tensor:
    """The direction of the v ≥ 0 that minimises vᵀ products v − 2 vᵀ overlaps.

    Only the lower triangle of `products` is read.
    """
    mixture = torch.zeros_like(overlaps)
    if overlaps.any():
        values, vectors = torch.linalg.eigh(products / products.max())
        kept = values > 1e-14 * values[-1]
        roots, basis = values[kept].sqrt(), vectors[:, kept].T
        target = basis @ (overlaps / overlaps.max()) / roots
        solution, _ = nnls(roots[:, None] * basis, target, maxiter=100 * len(overlaps))
        mixture = torch.from_numpy(solution)
    return mixture / mixture.sum() if mixture.any() else mixture + 1 / len(mixture)


class _Jacobians:
    """A model's derivatives at the steps of a path.

    Attributes
    ----------
    depth
        The derivatives to expect for one row and step, outputs times parameters; sizes blocks.
    """

    def __init__(self, model: Model, path: WeightPath, data: NDArray[Any]) -> None:
        if not isinstance(path, WeightPath):
            raise TypeError(f"path must be a WeightPath, got {type(path).__name__}")
        self.model, self._path, self.data = model, path, data
        self._parameters = parameters = FlatParameters(model.module)
        if path.weights.shape[1] != parameters.size:
            raise ValueError(
                f"the path does not fit the model: its rows have {path.weights.shape[1]} weights, "
                f"but the model has {parameters.size} trainable parameters"
            )
        self._jacobians = Jacobians(model, parameters.tensors)
        self.depth = self._jacobians.n_outputs * parameters.size

    @classmethod
    @contextmanager
    def along(
        cls, target: Any, path: WeightPath, X: Any, forward: Forward | None
    ) -> Iterator["_Jacobians"]:
        model, data = model_of(target, X, forward)
        with undisturbed(model.module):
            yield cls(model, path, data)

    def at(self, steps: Tensor | slice, data: NDArray[Any], rows: slice) -> Tensor:
        """The Jacobians of some rows of the data, as (rows, steps, depth)."""
        weights, n_rows, result = self._path.weights[steps], rows.stop - rows.start, None
        row_bytes, budget = self._jacobians.row_bytes, self.model.block_bytes
        for some, part in itertools.product(
            row_blocks(len(weights), n_rows * row_bytes, budget),
            row_blocks(n_rows, row_bytes, budget),
        ):
            own = slice(rows.start + part.start, rows.start + part.stop)
            _, slopes = self._jacobians.at(data, own, self._parameters.split(weights[some]))
            if result is None:
                result = slopes.new_empty(n_rows, len(weights), slopes[0, 0].numel())
            result.numpy()[part, some] = slopes.flatten(2).transpose(0, 1).numpy()
        assert result is not None
        return result
