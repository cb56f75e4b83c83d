"""Training that keeps the path of the weights."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from hqnn_forge import _progress
from hqnn_forge._checks import check_count, check_finite, check_fits_in_memory, check_number
from hqnn_forge._engine import FlatParameters, Vector, model_of, recording_gradients
from hqnn_forge._limits import MAX_STEPS
from hqnn_forge._training import Loss, MakeOptimizer, make_objective, make_step

from .paths import WeightPath


class DivergenceError(FloatingPointError, ValueError):
    """Training met a loss or a weight that is not finite.

    Attributes
    ----------
    epoch : int
        The number of epochs that led to it.
    path : WeightPath
        The rows before that one, or row 0 alone. The model is left at the last of them.
    """

    epoch: int
    path: WeightPath


def train_path(
    model: Any,
    X: Any,
    y: Any,
    *,
    epochs: int = 1000,
    lr: float = 0.1,
    loss: str | Loss = "bce",
    optimizer: str | MakeOptimizer = "adam",
    batch_size: int | None = None,
    generator: torch.Generator | None = None,
) -> WeightPath:
    """Train a model in place, in its present mode, and keep its weights after each epoch.

    Parameters
    ----------
    model : torch.nn.Module
        A layer, a classifier, or any module that calls QNodes.
    X : array-like of shape (M, ...)
    y : array-like of M labels
        For a named loss, 0/1 or -1/+1, with both classes present.
    epochs : int
        The number of passes over the data.
    lr : float
        The learning rate of a named optimiser.
    loss : {"bce", "mse"} or callable
        The mean cross-entropy in nats, or the mean squared error from labels of ±1. Both read a
        layer's first output as the expected label, in [-1, 1], and a classifier's as a logit. Any
        other module needs a function ``loss(outputs, y)`` of tensors.
    optimizer : {"adam", "sgd"} or callable
        Torch's, with its default settings, or a function from parameters to a torch optimiser.
    batch_size : int, optional
        The rows in one step, shuffled anew in each epoch. By default, all of them.
    generator : torch.Generator, optional
        What shuffles the rows, in place of torch's global generator.

    Returns
    -------
    WeightPath
        Row ``t`` holds the weights after ``t`` epochs, and ``losses[t]`` their loss on all of `X`.

    Raises
    ------
    DivergenceError
        If the loss or a weight is not finite. It names the epoch, and holds the path so far.

    Examples
    --------
    >>> from hqnn_forge.encoding import IsingEncodingLayer
    >>> train_path(IsingEncodingLayer(3, 2), [[0, 0, 1], [2, 1, 0]], [0, 1], epochs=50)
    <WeightPath: 51 steps of 4 weights>
    """
    epochs = check_count("epochs", epochs, minimum=0, maximum=MAX_STEPS)
    check_number("lr", lr)
    found, data = model_of(model, X)
    batch_size = len(data) if batch_size is None else check_count("batch_size", batch_size)
    if not isinstance(generator, torch.Generator | None):
        raise TypeError(f"generator must be a torch.Generator, got {generator!r}")
    parameters = FlatParameters(found.module)
    if not parameters.tensors[0].requires_grad:
        raise ValueError("the model has nothing to train: all of its parameters are frozen")
    check_fits_in_memory(
        f"a path of {epochs:,} epochs and {parameters.size:,} weights",
        2 * 8 * (epochs + 1) * parameters.size,
        "train fewer epochs, or record only some with PathRecorder",
    )
    rows, losses = np.empty((epochs + 1, parameters.size)), np.empty(epochs + 1)
    rows[0] = parameters.read().numpy()
    check_finite("the model's weights", rows[0])
    with recording_gradients():
        objective = make_objective(found, parameters, data, y, loss)
    step = make_step(optimizer, lr, parameters)

    def one_epoch(weights: Vector) -> tuple[float, Vector]:
        """The loss at `weights`, and the weights an epoch later."""
        if batch_size >= len(data):
            return step(weights, partial(objective.loss_and_gradient, rows=slice(None)))
        before = objective.loss(weights)
        for batch in _shuffled(len(data), batch_size, generator):
            if np.isfinite(weights).all():
                _, weights = step(weights, partial(objective.loss_and_gradient, rows=batch))
        return before, weights

    last = 0
    try:
        with recording_gradients(), np.errstate(all="ignore"), _progress.task("Training") as update:
            for epoch in range(epochs + 1):
                if not np.isfinite(rows[epoch]).all():
                    losses[epoch] = math.nan
                elif epoch < epochs:
                    losses[epoch], rows[epoch + 1] = one_epoch(rows[epoch])
                else:
                    losses[epoch] = objective.loss(rows[epoch])
                if not math.isfinite(losses[epoch]):
                    path = WeightPath(rows[: last + 1], losses[: last + 1])
                    raise _divergence(epoch, losses[epoch], path)
                last = epoch
                update((epoch + 1) / (epochs + 1))
    finally:
        parameters.write(rows[last])
    return WeightPath(rows, losses)


def _shuffled(n_rows: int, batch_size: int, generator: torch.Generator | None) -> Iterator[Any]:
    order = torch.randperm(n_rows, generator=generator).numpy()
    return (order[start : start + batch_size] for start in range(0, n_rows, batch_size))


def _divergence(epoch: int, loss: float, path: WeightPath) -> DivergenceError:
    error = DivergenceError(
        f"the loss is not finite ({loss}) at epoch {epoch}; check the loss function, or lower lr. "
        "This error's .path holds the path so far"
    )
    error.epoch, error.path = epoch, path
    return error
