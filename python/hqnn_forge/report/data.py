"""The data of a diagnosis: checked once, and thinned so that its size does not set the cost."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hqnn_forge import diagnostics
from hqnn_forge._checks import data_rows
from hqnn_forge._engine import NotFiniteError, unpacked
from hqnn_forge._training import Targets


@dataclass(frozen=True)
class Data:
    """Rows of inputs, their numbers in the user's data, and their targets."""

    inputs: NDArray[Any]
    numbers: NDArray[np.intp]
    targets: Targets | None = None
    why_no_targets: str = "no labels were given"
    needs_gradient: bool = False

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def labels(self) -> NDArray[np.intp] | None:
        """Each row's position in `classes`."""
        return None if self.targets is None else self.targets.labels

    @property
    def classes(self) -> tuple[str, ...]:
        return () if self.targets is None else tuple(map(str, self.targets.classes))

    def take(self, rows: Any) -> "Data":
        targets = None if self.targets is None else self.targets.take(rows)
        return replace(self, inputs=self.inputs[rows], numbers=self.numbers[rows], targets=targets)

    def without_labels(self) -> "Data":
        return Data(self.inputs, self.numbers)

    def sample(self, max_rows: int, seed: int) -> "Data":
        """At most `max_rows` rows, with the classes in their proportions."""
        if self.labels is not None:
            rows = diagnostics.stratified_subsample_indices(self.labels, max_rows, seed=seed)
            return self.take(rows)
        rng = np.random.default_rng(seed)
        return self.take(np.sort(rng.choice(len(self), min(max_rows, len(self)), replace=False)))

    def balanced_sample(self, max_rows: int, seed: int, least: int = 2) -> "Data":
        """An equal share of `max_rows` from each class that has as many, so that none is lost."""
        if self.labels is None or len(self) <= max_rows:
            return self.sample(max_rows, seed)
        rng, each = np.random.default_rng(seed), max(max_rows // len(self.classes), least)
        members = (np.flatnonzero(self.labels == number) for number in range(len(self.classes)))
        return self.take(np.sort(np.concatenate([rng.permutation(own)[:each] for own in members])))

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
    X, loaded = unpacked("X", X)
    inputs = data_rows("X", X, matrix=False)
    data = Data(inputs, np.arange(len(inputs)), needs_gradient=getattr(X, "requires_grad", False))
    if y is None and loaded is None:
        return data
    try:
        return replace(data, targets=Targets.of(loaded if y is None else y, len(inputs)))
    except ValueError as error:
        if y is not None:
            raise
        return replace(data, why_no_targets=f"the loader's targets cannot be used ({error})")
