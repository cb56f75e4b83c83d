"""Random pairs of rows, and what a batch of their distances tells."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_MOST_LISTED_ROWS = 2**22
_LEAST_UNLISTED_SHARE = 1 / 16


@dataclass(frozen=True)
class PairBatch:
    """Pairs with one row from each of two classes. The key alone decides which are drawn."""

    classes: tuple[int, int]
    size: int
    key: tuple[int, ...]
    rms: float
    """The root mean square distance of all such pairs, in the core's scaled unit."""

    def moments(self, distances: NDArray[np.float64]) -> NDArray[np.float64]:
        """The sums of x, u, u², u³ and u⁴, where x is a distance over `rms` and u = x − 1.

        Powers of u keep their precision when all distances are nearly equal.
        """
        x = distances / self.rms
        u = x - 1
        squares = u * u
        powers = [np.einsum("i,i", squares, factor) for factor in (u, squares)]
        return np.array([x.sum(), u.sum(), squares.sum(), *powers])


class PairSampler:
    """Draws pairs of different rows, uniformly and independently."""

    def __init__(self, positive: NDArray[np.bool_]) -> None:
        self.positive = positive
        n_positive = int(np.count_nonzero(positive))
        self._counts = (len(positive) - n_positive, n_positive)
        # A list of a huge class's rows would take eight times the labels' memory. Unless the class
        # is rare, drawing from all rows finds its own soon enough.
        most_listed = max(_MOST_LISTED_ROWS, _LEAST_UNLISTED_SHARE * len(positive))
        self._members = {
            label: np.flatnonzero(positive if label else ~positive)
            for label, count in enumerate(self._counts)
            if count <= most_listed
        }

    def draw(self, batch: PairBatch) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        rng = np.random.default_rng(batch.key)
        left, right = (self._rows(label, batch.size, rng) for label in batch.classes)
        while len(repeats := np.flatnonzero(left == right)):
            right[repeats] = self._rows(batch.classes[1], len(repeats), rng)
        return left, right

    def _rows(self, label: int, size: int, rng: np.random.Generator) -> NDArray[np.intp]:
        if label in self._members:
            return self._members[label].take(rng.integers(self._counts[label], size=size))
        found, missing = [], size
        while missing > 0:
            rows = rng.integers(len(self.positive), size=size)
            found.append(rows.compress(self.positive.take(rows) == bool(label)))
            missing -= len(found[-1])
        return np.concatenate(found)[:size]
