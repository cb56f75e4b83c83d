"""The data of a diagnosis: checked once, and thinned so that its size does not set the cost."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hqnn_forge import diagnostics
from hqnn_forge._checks import data_rows
from hqnn_forge._classes import numbered_classes
from hqnn_forge._engine import NotFiniteError, unpacked
from hqnn_forge._limits import MAX_CLASSES


@dataclass(frozen=True)
class Data:
    """Rows of inputs, their numbers in the user's data, and each one's position in `classes`."""

    inputs: NDArray[Any]
    numbers: NDArray[np.intp]
    labels: NDArray[np.intp] | None = None
    classes: tuple[str, ...] = ()
    why_no_labels: str = "no labels were given"
    needs_gradient: bool = False

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, rows: Any) -> "Data":
        labels = None if self.labels is None else self.labels[rows]
        return replace(self, inputs=self.inputs[rows], numbers=self.numbers[rows], labels=labels)

    def without_labels(self) -> "Data":
        return Data(self.inputs, self.numbers)

    def sample(self, max_rows: int, seed: int) -> "Data":
        """At most `max_rows` rows, with the classes in their proportions."""
        if self.labels is not None:
            rows = diagnostics.stratified_subsample_indices(self.labels, max_rows, seed=seed)
            return self.take(rows)
        rng = np.random.default_rng(seed)
        return self.take(np.sort(rng.choice(len(self), min(max_rows, len(self)), replace=False)))

    @contextmanager
    def naming_rows(self) -> Iterator[NDArray[Any]]:
        """Gives the inputs. An error in the block names a row by its number in the user's data."""
        try:
            yield self.inputs
        except NotFiniteError as error:
            raise NotFiniteError(int(self.numbers[error.row])) from None

    def class_sizes(self) -> dict[str, int]:
        sizes = [] if self.labels is None else np.bincount(self.labels).tolist()
        return dict(zip(self.classes, sizes, strict=True))


def checked_data(X: Any, y: Any) -> Data | None:
    if X is None:
        if y is not None:
            raise ValueError("y was given without X; pass the inputs that the labels belong to")
        return None
    X, targets = unpacked("X", X)
    inputs = data_rows("X", X, matrix=False)
    data = Data(inputs, np.arange(len(inputs)), needs_gradient=getattr(X, "requires_grad", False))
    if y is None and targets is None:
        return data
    try:
        labels, classes = _checked_labels(targets if y is None else y, len(inputs))
    except ValueError as error:
        if y is not None:
            raise
        return replace(data, why_no_labels=f"the loader's targets are no classes ({error})")
    return replace(data, labels=labels, classes=classes)


def _checked_labels(y: Any, n_rows: int) -> tuple[NDArray[np.intp], tuple[str, ...]]:
    codes, classes = numbered_classes(y, n_rows, sort=True)
    if len(classes) > MAX_CLASSES or (
        len(classes) > 2 and classes.dtype.kind == "f" and (classes % 1 != 0).any()
    ):
        raise ValueError(
            f"y must hold class labels, got {len(classes):,} different values such as "
            f"{classes[:3].tolist()}; leave it out for a regression"
        )
    return codes, tuple(map(str, classes))
