"""The weights that a model passes through in training."""

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from hqnn_forge._checks import check_number
from hqnn_forge._engine import FlatParameters, module_of
from hqnn_forge._files import replacing
from hqnn_forge._tensors import check_finite_tensor, real_tensor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMAT_VERSION = 1


class WeightPath:
    """A model's trainable parameters at each step of its training.

    Parameters
    ----------
    weights : array-like of shape (steps, P)
        Each row holds the trainable parameters, flattened in ``model.parameters()`` order.
    losses : array-like of shape (steps,), optional
        The training loss at each row; NaN where it is not known.
    steps : array-like of shape (steps,), optional
        The number of each row in the whole training, by default 0, 1, 2, ... `thin` keeps them.

    Examples
    --------
    >>> path = WeightPath([[0.0], [0.04], [0.08], [0.12], [0.13]])
    >>> path.thin().steps
    tensor([0, 3, 4])
    """

    def __init__(self, weights: Any, losses: Any = None, *, steps: Any = None) -> None:
        self.weights = real_tensor("weights", weights)
        if self.weights.ndim != 2 or not self.weights.numel():
            raise ValueError(
                f"weights must have shape (steps >= 1, P >= 1), got {tuple(self.weights.shape)}"
            )
        check_finite_tensor("weights", self.weights)
        self.losses = None if losses is None else self._column("losses", losses)
        self.steps = self._column("steps", range(len(self)) if steps is None else steps).long()

    def _column(self, name: str, values: Any) -> Tensor:
        column = real_tensor(name, values)
        if column.shape != (len(self),):
            raise ValueError(
                f"{name} must have one value for each of the {len(self)} rows of weights, "
                f"got shape {tuple(column.shape)}"
            )
        return column

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        return f"<WeightPath: {len(self)} steps of {self.weights.shape[1]} weights>"

    @property
    def drift(self) -> Tensor:
        """Each row's Euclidean distance from row 0."""
        distances: Tensor = torch.linalg.vector_norm(self.weights - self.weights[0], dim=1)
        return distances

    def thin(self, min_step: float = 0.1) -> Self:
        """Row 0, each row at least `min_step` from the last one kept, and the last row.

        Without this, the many steps after training has converged would swamp a path kernel.
        """
        check_number("min_step", min_step)
        rows, kept = self.weights.numpy(), [0]
        for index in range(1, len(rows)):
            move = rows[index] - rows[kept[-1]]
            if index == len(rows) - 1 or math.sqrt(move @ move) >= min_step:
                kept.append(index)
        losses = None if self.losses is None else self.losses[kept]
        return type(self)(self.weights[kept], losses, steps=self.steps[kept])

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write an ``.npz`` file of plain arrays, under exactly this name."""
        with replacing(file) as stream:
            np.savez(
                stream,
                format_version=FORMAT_VERSION,
                weights=self.weights.numpy(),
                losses=[] if self.losses is None else self.losses.numpy(),
                steps=self.steps.numpy(),
            )

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote. Nothing in the file is unpickled.

        Raises
        ------
        ValueError
            If the file is damaged, holds something else, or has another format version.
        """
        with Path(file).open("rb") as stream:
            try:
                with np.lib.npyio.NpzFile(stream) as archive:
                    if (version := archive["format_version"].item()) != FORMAT_VERSION:
                        raise ValueError(f"its format_version is {version}, not {FORMAT_VERSION}")
                    weights, losses, steps = (
                        archive[key] for key in ("weights", "losses", "steps")
                    )
                return cls(weights, losses if losses.size else None, steps=steps)
            except Exception as error:  # damage raises many kinds, in zipfile, zlib and NumPy
                raise ValueError(
                    f"{file} is damaged or is not a saved WeightPath: {error}"
                ) from error

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the loss and the drift against the epoch; without losses, the drift alone."""
        from hqnn_forge.plots.paths import plot_path

        return plot_path(self, ax)


class PathRecorder:
    """Records the `WeightPath` of your own training loop.

    Row 0 holds the weights that `model` has when the recorder is made.

    Examples
    --------
    >>> from hqnn_forge.encoding import IsingEncodingLayer
    >>> layer = IsingEncodingLayer(3, 2)
    >>> optimizer, recorder = torch.optim.SGD(layer.parameters(), lr=0.1), PathRecorder(layer)
    >>> for _ in range(5):
    ...     optimizer.zero_grad()
    ...     loss = layer(torch.ones(3)).sum()
    ...     loss.backward()
    ...     optimizer.step()
    ...     recorder.record(loss)
    >>> recorder.path
    <WeightPath: 6 steps of 4 weights>
    """

    def __init__(self, model: Any) -> None:
        self._parameters = FlatParameters(module_of(model))
        self._rows = [self._parameters.read()]
        self._losses = [math.nan]

    def record(self, loss: float | Tensor | None = None) -> None:
        """Add the current weights as a row, with `loss` beside it. Call it after each step."""
        known = math.nan if loss is None else real_tensor("loss", loss).item()
        self._rows.append(self._parameters.read())
        self._losses.append(known)

    @property
    def path(self) -> WeightPath:
        """The rows so far. A row without a loss, as row 0 is, has NaN."""
        any_loss = not all(map(math.isnan, self._losses))
        return WeightPath(torch.stack(self._rows), self._losses if any_loss else None)
