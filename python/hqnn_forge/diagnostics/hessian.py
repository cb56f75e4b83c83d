"""The curvature of a model's loss, from products with its Hessian."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor, nn

from hqnn_forge import _progress
from hqnn_forge._checks import check_count, check_finite, check_fits_in_memory
from hqnn_forge._engine import (
    FlatParameters,
    Forward,
    Model,
    quiet_vmap,
    recording_gradients,
    row_blocks,
    threads,
    undisturbed,
    unpacked,
)
from hqnn_forge._records import scalar_fields
from hqnn_forge._training import LossFunction, Targets, check_loss

from .loss import loss_at_own_weights

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DENSE = 128  # up to here, Lanczos's method takes about as many products as there are rows
MAX_EXACT_TRACE = 512
N_TRACE_PROBES = 256

Products = Callable[[Tensor], Tensor]
"""Maps vectors, as rows, to their products with the Hessian."""


@dataclass(frozen=True)
class HessianSpectrum:
    """The Hessian of a loss by all trainable parameters, at their current values.

    Attributes
    ----------
    eigenvalues
        The largest, descending. Gradient descent is stable for steps below 2 / the first.
    trace, trace_error
        The sum of all eigenvalues. Up to 512 parameters it is exact, and its error is 0.
    """

    layer_type: str
    n_params: int
    n_data: int
    loss: float
    trace: float
    trace_error: float
    eigenvalues: Tensor = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        """The scalar fields, and the eigenvalues as a list."""
        return scalar_fields(self) | {"eigenvalues": self.eigenvalues.tolist()}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the eigenvalues, with their signs."""
        from hqnn_forge.plots.measures import plot_signed_spectrum

        return plot_signed_spectrum(self.eigenvalues, "Hessian eigenvalue", ax)


def hessian_spectrum(
    model: nn.Module,
    X: Any,
    y: Any,
    *,
    loss: LossFunction | None = None,
    k: int = 10,
    n_jobs: int | None = None,
    forward: Forward | None = None,
) -> HessianSpectrum:
    """The largest eigenvalues and the trace of the loss's Hessian, in eval mode.

    Past 128 parameters it takes Lanczos's method on products with the matrix, which is not formed.

    Parameters
    ----------
    model
        Any module, with circuits or without.
    X : array-like of shape (n_rows, ...), or DataLoader
    y
        Classes (numbers, text or one-hot) or real targets. None takes those of a loader.
    loss
        ``loss(outputs, y)``, of all rows at once. By default the mean cross-entropy for classes,
        and the mean squared error for real targets.
    k
        How many eigenvalues; no more than there are parameters are given.
    n_jobs, forward
        As for `fisher_information_matrix`.

    Examples
    --------
    >>> line = torch.nn.Linear(1, 1, bias=False)
    >>> hessian_spectrum(line, [[1.0], [2.0], [2.0]], [0.5, 1.1, 0.9]).trace  # twice the mean of x²
    6.0
    """
    k = check_count("k", k)
    check_loss(loss)
    found, (X, loaded) = Model(model, forward), unpacked("X", X)
    data = found.checked("X", X)
    if y is None and loaded is None:
        raise ValueError("y must hold the targets of X, got None")
    targets = Targets.of(loaded if y is None else y, len(data))
    parameters = FlatParameters(found.module)
    size = parameters.size
    check_fits_in_memory(
        f"{k:,} eigenvectors of {size:,} parameters", 8 * size * (3 * min(k, size) + 20), "lower k"
    )
    with undisturbed(found.module), threads(n_jobs), recording_gradients():
        value, leaves = loss_at_own_weights(found, data, targets, loss, parameters.tensors)
        block_bytes = 8 * size + 4 * found.passes.n_bytes
        products = _products(value, leaves, row_blocks(2**10, block_bytes)[0].stop)
        with _progress.task("Hessian") as update:
            eigenvalues, vectors = _largest(products, size, k)
            update(0.5)
            trace, error = _trace(products, size, eigenvalues, vectors)
    return HessianSpectrum(found.name, size, len(data), value.item(), trace, error, eigenvalues[:k])


def _products(value: Tensor, leaves: list[Tensor], block_rows: int) -> Products:
    def flat_slopes(result: Tensor, seed: Tensor, **options: bool) -> Tensor:
        if not result.requires_grad:
            return torch.cat([leaf.new_zeros(leaf.numel()).cpu() for leaf in leaves])
        parts = torch.autograd.grad(result, leaves, seed, True, materialize_grads=True, **options)
        return torch.cat([part.flatten().cpu() for part in parts])

    gradient = flat_slopes(value, torch.ones_like(value), create_graph=True)
    check_finite(
        "the loss and its gradient", torch.cat([value.cpu()[None], gradient]).numpy(force=True)
    )

    def product(vector: Tensor) -> Tensor:
        return flat_slopes(gradient, vector.to(gradient)).double()

    def products(vectors: Tensor) -> Tensor:
        if len(vectors) > 1 and gradient.requires_grad:
            try:
                with quiet_vmap():
                    batched: Tensor = torch.vmap(product, chunk_size=block_rows)(vectors)
                return batched
            except RuntimeError:  # a backward pass that vmap refuses; a real fault shows again
                pass
        return torch.stack([product(vector) for vector in vectors])

    return products


def _largest(products: Products, size: int, k: int) -> tuple[Tensor, Tensor]:
    """At least the k largest eigenvalues, descending, and their vectors as rows."""
    if size <= MAX_DENSE or k >= size - 1:  # SciPy's method cannot find them all
        values, vectors = torch.linalg.eigh(products(torch.eye(size, dtype=torch.float64)))
        return values.flip(0), vectors.T.flip(0)
    rng = np.random.default_rng(0)
    start = rng.normal(size=size)
    shift = float(products(torch.tensor(start)[None]).norm()) / math.sqrt(start @ start)
    if shift == 0:
        return torch.zeros(k, dtype=torch.float64), torch.eye(k, size, dtype=torch.float64)
    values, vectors = np.empty(0), np.empty((size, 0))

    # The method's tolerance is relative, so it would never be met at an eigenvalue of 0.
    def shifted(vector: Any) -> Any:
        image = products(torch.tensor(vector).view(1, -1))[0].numpy() + shift * vector.ravel()
        # Eigenvalues that are known already sink below the least of them.
        sunk = values - values.min(initial=np.inf) + shift
        return image - vectors @ (sunk * (vector.ravel() @ vectors))

    def solve(count: int, first: Any, tolerance: float, width: int) -> Any:
        operator = LinearOperator((size, size), shifted, dtype=np.float64)
        return eigsh(operator, count, which="LA", v0=first, ncv=min(size, width), tol=tolerance)

    values, vectors = solve(k, start, 1e-8, 3 * k + 20)
    # From one start the method can miss copies of a repeated eigenvalue, so look for more.
    for _ in range(min(k - 1, size - k)):
        rough, guess = solve(1, rng.normal(size=size), 1e-3, 12)
        if rough[0] <= np.sort(values)[-k] + 1e-7 * shift:
            break
        value, vector = solve(1, guess[:, 0], 1e-8, 20)
        values, vectors = np.r_[values, value], np.c_[vectors, vector]
    order = np.argsort(-values)
    return torch.from_numpy(values[order] - shift), torch.from_numpy(vectors.T[order])


def _trace(products: Products, size: int, values: Tensor, vectors: Tensor) -> tuple[float, float]:
    """With its standard error. An estimate probes only what the known eigenvectors leave."""
    if len(values) == size:
        return float(values.sum()), 0.0
    if size <= MAX_EXACT_TRACE:
        parts = torch.eye(size, dtype=torch.float64).split(64)
        return sum(float((products(part) * part).sum()) for part in parts), 0.0
    generator, estimates = torch.Generator().manual_seed(0), []
    for block in row_blocks(N_TRACE_PROBES, 8 * size):
        signs = torch.randint(2, (block.stop - block.start, size), generator=generator) * 2.0 - 1
        probes = signs.double() - (signs.double() @ vectors.T) @ vectors
        estimates.append((products(probes) * probes).sum(dim=1))
    rest = torch.cat(estimates)
    return float(values.sum() + rest.mean()), float(rest.std()) / math.sqrt(len(rest))
