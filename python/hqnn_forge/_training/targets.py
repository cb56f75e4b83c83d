"""What a model is asked to predict, and the loss and the predictions that follow from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hqnn_forge._checks import check_finite, to_numbers
from hqnn_forge._classes import are_real_targets, numbered_classes
from hqnn_forge._engine import Model, NotApplicableError, recording_gradients, undisturbed
from hqnn_forge._limits import MAX_CLASSES

from .output_range import output_range

LossFunction = Callable[[Tensor, Tensor], Tensor]
"""Takes a model's outputs and the targets of the same rows, and gives a 0-d tensor."""

PROBED_ROWS = 16


@dataclass(frozen=True)
class Targets:
    """Classes or real numbers, one or several for each row.

    Attributes
    ----------
    values
        As they were given, but with text as positions in `classes`.
    labels
        Each row's position in `classes`, which ascend. None for real targets.
    reading
        What a model's outputs are; "values" are on the scale of `values`. None is the usual:
        logits for classes, and values for real targets.
    """

    values: NDArray[Any]
    labels: NDArray[np.intp] | None = None
    classes: tuple[Any, ...] = ()
    reading: Literal["logits", "probabilities", "shares", "values"] | None = None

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

    def as_read_from(self, model: Model, X: NDArray[Any], own: LossFunction | None) -> "Targets":
        """With the `reading` that the model's range, or else the user's loss, shows."""
        rows = slice(None, None, -(-len(X) // PROBED_ROWS))
        some = self.take(rows)
        if self.labels is not None and (found := output_range(model, X[rows])):
            return replace(self, reading=found)
        if own is None:
            return self
        with undisturbed(model.module), recording_gradients():
            outputs = model.result(X[rows], {})
        if not isinstance(outputs, Tensor) or outputs.numel() != some.values.size:
            return self
        exact = torch.tensor(some.values).to(outputs).reshape(outputs.shape)
        if self.labels is not None:
            is_exact = self.values[0].size == 1 and some.loss(exact, own) == 0
            return replace(self, reading="values" if is_exact else None)
        if ((exact < 0) | (exact > 1)).any() or output_range(model, X[rows]):
            return self
        takes_logits = some.loss(exact.logit(1e-6), own) < some.loss(exact, own)
        return replace(self, reading="logits" if takes_logits else None)

    @property
    def table(self) -> NDArray[np.float64]:
        """Real targets as (n_rows, n_targets)."""
        return self.values.reshape(len(self.values), -1).astype(np.float64)

    def loss(
        self, outputs: Any, own: LossFunction | None, class_weights: Tensor | None = None
    ) -> Tensor:
        """By default the mean cross-entropy for classes, and else the mean squared error."""
        if own is not None:
            value = _own_loss(own, outputs, torch.tensor(self.values))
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
        """Each row's real targets, or the logarithm of each class's probability."""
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
            return table.sigmoid() if self.reading == "logits" else table
        least = torch.finfo(table.dtype).eps
        if self.reading == "values":
            is_text = any(isinstance(name, str) for name in self.classes)
            numbers = table.new_tensor(range(len(self.classes)) if is_text else self.classes)
            return (-(table - numbers).square()).log_softmax(dim=1)
        if self.reading == "probabilities":
            table = table.logit(least)
        elif self.reading == "shares":
            table = (table.clamp(min=0) + least**2).log()
        if width == 1:
            table = functional.pad(table, (1, 0))
        if table.shape[1] < len(self.classes):
            raise NotApplicableError(
                f"the model gives {width:,} outputs for a row, but y has "
                f"{len(self.classes):,} classes, which need a logit each; "
                "if y holds amounts, pass a loss such as the squared error"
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


def _own_loss(own: LossFunction, outputs: Any, given: Tensor) -> Any:
    """torch's losses each insist on their own dtypes, so those that keep the values are tried."""
    if not isinstance(outputs, Tensor):
        return own(outputs, given)
    whole = [] if (given.double() % 1).any() else [torch.int64]
    errors = []
    for precision in dict.fromkeys([outputs.dtype, torch.float32]):
        first = precision if given.is_floating_point() else given.dtype
        for dtype in dict.fromkeys([first, precision, *whole]):
            try:
                return own(outputs.to(precision), given.to(outputs.device, dtype))
            except RuntimeError as error:
                errors.append(error)
    raise errors[0]


def _column(y: Any) -> NDArray[Any]:
    """Mixed objects stay as they are, so that a missing label is not turned into text."""
    values = to_numbers(y)
    return values if values.dtype.kind in "biuf" else np.asarray(y, dtype=object)


def _is_one_hot(values: NDArray[Any]) -> bool:
    return values.ndim == 2 and bool(np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all())
