"""What a model is asked to predict, and the loss and the predictions that follow from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hqnn_forge._checks import check_finite, to_numbers
from hqnn_forge._classes import are_real_targets, numbered_classes
from hqnn_forge._engine import NotApplicableError
from hqnn_forge._limits import MAX_CLASSES

from .endings import squashing

LossFunction = Callable[[Tensor, Tensor], Tensor]
"""Takes a model's outputs and the targets of the same rows, and gives a 0-d tensor."""


@dataclass(frozen=True)
class Targets:
    """Classes or real numbers, one or several for each row.

    Attributes
    ----------
    values
        As they were given, but with text as positions in `classes`.
    labels
        Each row's position in `classes`, which ascend. None for real targets.
    """

    values: NDArray[Any]
    labels: NDArray[np.intp] | None = None
    classes: tuple[Any, ...] = ()

    @classmethod
    def of(cls, y: Any, n_rows: int) -> "Targets":
        values = to_numbers(y) if np.ndim(y) > 1 else _column(y)
        is_table = values.ndim > 1 and values.shape[1:] != (1,)
        if len(np.atleast_1d(values)) == n_rows and values.dtype.kind in "biuf":
            if is_table and _is_one_hot(values):
                columns, labels = np.unique(values.argmax(axis=1), return_inverse=True)
                numbered_classes(columns[labels], n_rows, sort=True)  # refuses a single class
                return cls(values, labels, tuple(columns.tolist()))
            if is_table or are_real_targets(values):
                check_finite("y", values)
                return cls(values)
        labels, classes = numbered_classes(values, n_rows, sort=True)
        if len(classes) > MAX_CLASSES:
            raise ValueError(f"y must hold at most {MAX_CLASSES:,} classes, got {len(classes):,}")
        return cls(
            values if values.dtype.kind in "biuf" else labels, labels, tuple(classes.tolist())
        )

    def take(self, rows: Any) -> "Targets":
        labels = None if self.labels is None else self.labels[rows]
        return replace(self, values=self.values[rows], labels=labels)

    @property
    def table(self) -> NDArray[np.float64]:
        """Real targets as (n_rows, n_targets)."""
        return self.values.reshape(len(self.values), -1).astype(np.float64)

    def loss(
        self, outputs: Any, own: LossFunction | None, class_weights: Tensor | None = None
    ) -> Tensor:
        """By default the mean cross-entropy for classes, and the mean squared error otherwise."""
        if own is not None:
            given = torch.tensor(self.values)
            if isinstance(outputs, Tensor):
                given = given.to(
                    outputs.device, outputs.dtype if given.is_floating_point() else None
                )
            value = own(outputs, given)
            if not isinstance(value, Tensor) or value.numel() != 1:
                found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else repr(value)
                raise ValueError(f"loss must return a tensor of one number, got {found}")
            return value.reshape(())
        predictions = self.predictions(outputs)
        if self.labels is None:
            return functional.mse_loss(predictions, torch.from_numpy(self.table).to(predictions))
        weights = None if class_weights is None else class_weights.to(predictions)
        labels = torch.from_numpy(self.labels).to(predictions.device)
        return functional.nll_loss(predictions, labels, weights)

    def predictions(self, outputs: Any) -> Tensor:
        """Each row's real targets, or the logarithm of each class's probability.

        Outputs are logits, unless autograd shows that they end in a sigmoid or a softmax.
        """
        n_rows = len(self.values)
        if not isinstance(outputs, Tensor) or not outputs.is_floating_point():
            found = outputs.dtype if isinstance(outputs, Tensor) else type(outputs).__name__
            raise NotApplicableError(
                f"the model must return a tensor of real numbers, got {found}; pass forward="
            )
        if outputs.shape[:1] != (n_rows,) and not (n_rows == 1 and outputs.ndim < 2):
            raise NotApplicableError(
                f"the model must return a result for each of {n_rows:,} rows, "
                f"got shape {tuple(outputs.shape)}"
            )
        table = outputs.reshape(n_rows, -1)
        width = table.shape[1]
        if self.labels is None:
            if width != (n_targets := self.values[0].size):
                raise NotApplicableError(
                    f"the model gives {width:,} outputs for a row, but y has {n_targets:,} targets"
                )
            return table
        ending = squashing(outputs.grad_fn, ())
        if ending in ("Sigmoid", "Softmax"):
            least = torch.finfo(table.dtype).eps
            table = (
                table.logit(least)
                if ending == "Sigmoid" or width == 1
                else (table + least**2).log()
            )
        if width == 1:
            table = functional.pad(table, (1, 0))
        if table.shape[1] < len(self.classes):
            raise NotApplicableError(
                f"the model gives {width:,} outputs for a row, but y has "
                f"{len(self.classes):,} classes, which need a logit each"
            )
        return table.log_softmax(dim=1)[:, self._columns(table.shape[1])]

    def _columns(self, width: int) -> list[int]:
        """The outputs that stand for the classes. Some of a model's classes may be missing in y."""
        numbers = range(width)
        if all(not isinstance(name, str) and name in numbers for name in self.classes):
            return [int(name) for name in self.classes]
        return list(range(len(self.classes)))


def check_loss(loss: Any) -> None:
    if not (loss is None or callable(loss)):
        raise TypeError(f"loss must be a function of the outputs and y, or None, got {loss!r}")


def _column(y: Any) -> NDArray[Any]:
    """Mixed objects stay as they are, so that a missing label is not turned into text."""
    values = to_numbers(y)
    return values if values.dtype.kind in "biuf" else np.asarray(y, dtype=object)


def _is_one_hot(values: NDArray[Any]) -> bool:
    return values.ndim == 2 and bool(np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all())
