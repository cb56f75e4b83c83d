"""The data of a diagnosis: checked once, and thinned so that its size does not set the cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hqnn_forge import diagnostics
from hqnn_forge._checks import data_rows
from hqnn_forge._classes import numbered_classes
from hqnn_forge._limits import MAX_CLASSES


@dataclass(frozen=True)
class Data:
    """Rows of inputs and, if they are labelled, each row's position in `classes`."""

    inputs: NDArray[Any]
    labels: NDArray[np.intp] | None = None
    classes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.inputs)

    def sample(self, max_rows: int, seed: int) -> "Data":
        """At most `max_rows` rows, with the classes in their proportions."""
        if self.labels is None:
            rng = np.random.default_rng(seed)
            rows = np.sort(rng.choice(len(self), min(max_rows, len(self)), replace=False))
            return Data(self.inputs[rows])
        rows = diagnostics.stratified_subsample_indices(self.labels, max_rows, seed=seed)
        return Data(self.inputs[rows], self.labels[rows], self.classes)

    def class_sizes(self) -> dict[str, int]:
        sizes = [] if self.labels is None else np.bincount(self.labels).tolist()
        return dict(zip(self.classes, sizes, strict=True))


def checked_data(X: Any, y: Any) -> Data | None:
    if X is None:
        if y is not None:
            raise ValueError("y was given without X; pass the inputs that the labels belong to")
        return None
    inputs = data_rows("X", X, matrix=False)
    return Data(inputs) if y is None else Data(inputs, *_checked_labels(y, len(inputs)))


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
