"""A Dask array of features. The core runs on its chunks, and only small results come back."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, pairwise
from typing import Any

import dask
import numpy as np
from dask.delayed import delayed
from numpy.typing import NDArray

from hqnn_forge import _core, _progress

from ._local import LocalFeatures, check_matrix
from ._pairs import PairBatch, PairSampler

_CHUNKS_PER_STEP = 16
"""A step of the sum over all pairs holds twice this many chunks, and has its square in tasks."""
_BATCHES_PER_STEP = 32
"""Batches of sampled pairs that share one pass over the chunks."""
_LEAST_CHUNK_VALUES = 2**15
"""Many chunks below this size are joined, as a task would cost more than their work."""


class DaskFeatures:
    """What `LocalFeatures` does, as tasks on the array's scheduler."""

    def __init__(self, array: Any, least_rows: int) -> None:
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()  # it would change the user's array
        check_matrix(array.shape, array.dtype, least_rows)
        self.shape: tuple[int, int] = array.shape
        least_height = -(-_LEAST_CHUNK_VALUES // self.shape[1])
        is_shredded = array.numblocks[0] > _CHUNKS_PER_STEP and array.chunksize[0] < least_height
        self._array = array.rechunk((least_height if is_shredded else array.chunks[0], -1))
        edges = pairwise(np.cumsum([0, *self._array.chunks[0]]).tolist())
        blocks = self._array.to_delayed().ravel()
        self._chunks = [
            (slice(first, last), delayed(_groups)(block))
            for (first, last), block in zip(edges, blocks, strict=True)
            if first < last
        ]

    def check_finite(self) -> None:
        _compute([delayed(_core.check_finite)(chunk, span.start) for span, chunk in self._chunks])

    def take(self, rows: NDArray[np.intp]) -> "DaskFeatures":
        return DaskFeatures(self._array[rows], 0)

    def summary(self, positive: NDArray[np.bool_] | None) -> "_core.Summary":
        parts = [
            delayed(_summarise)(chunk, None if positive is None else _ship(positive[span]), span)
            for span, chunk in self._chunks
        ]
        while len(parts) > 1:  # a fixed tree, so that the result does not depend on the schedule
            merged = [a.merged(b) for a, b in zip(parts[::2], parts[1::2], strict=False)]
            parts = merged + parts[2 * len(merged) :]
        with _progress.task("Class statistics"):
            summary: _core.Summary = _compute(parts)[0]
        return summary

    def distance_sums(
        self, positive: NDArray[np.bool_], scales: list[float]
    ) -> tuple[float, float]:
        labelled = [(chunk, _ship(positive[span])) for span, chunk in self._chunks]
        shared_scales = delayed(np.array(scales))

        def tile(i: int, j: int) -> Any:
            if i == j:
                return delayed(_sum_inside)(*labelled[i], shared_scales)
            return delayed(_sum_across)(*labelled[i], *labelled[j], shared_scales)

        count = len(labelled)
        bands = _pieces(range(count), _CHUNKS_PER_STEP)
        total, n_done = np.zeros(2), 0
        with _progress.task("Pairwise distances") as update:
            for ours, theirs in combinations_with_replacement(bands, 2):
                tiles = [tile(i, j) for i in ours for j in theirs if i <= j]
                total += np.sum(_compute(tiles), axis=0)
                n_done += len(tiles)
                update(2 * n_done / (count * (count + 1)))
        return float(total[0]), float(total[1])

    def sample_moments(
        self, sampler: PairSampler, batches: Sequence[PairBatch], scales: list[float]
    ) -> Iterator[NDArray[np.float64]]:
        shared_sampler = delayed(PairSampler)(_ship(sampler.positive))
        shared_scales = delayed(np.array(scales))

        def moments(batch: PairBatch) -> Any:
            plan = delayed(_plan)(shared_sampler, batch)
            picks = [delayed(_pick)(chunk, span, plan) for span, chunk in self._chunks]
            return delayed(_moments)(batch, plan, picks, shared_scales)

        for step in _pieces(batches, _BATCHES_PER_STEP):
            yield from _compute([moments(batch) for batch in step])


def _pieces(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def _compute(tasks: list[Any]) -> tuple[Any, ...]:
    results: tuple[Any, ...] = dask.compute(*tasks)  # type: ignore[attr-defined]
    return results


def _ship(positive: NDArray[np.bool_]) -> Any:
    """Labels as a task, at one bit each in the graph."""
    return delayed(np.unpackbits)(np.packbits(positive), count=len(positive)).view(np.bool_)


def _groups(block: Any) -> list[NDArray[Any]]:
    return LocalFeatures.of(block, 0).groups


def _summarise(groups: Any, positive: Any, span: slice) -> "_core.Summary":
    return _core.summarise(groups, positive, span.start)


def _sum_inside(*arguments: Any) -> tuple[float, float]:
    return _core.distance_sums(*arguments)


def _sum_across(*arguments: Any) -> tuple[float, float]:
    return _core.cross_distance_sums(*arguments)


def _plan(sampler: PairSampler, batch: PairBatch) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows that a batch needs, ascending, and its pairs as positions among them."""
    rows, positions = np.unique(sampler.draw(batch), return_inverse=True)
    return rows, positions.reshape(2, -1)


def _pick(groups: Any, span: slice, plan: Any) -> NDArray[Any]:
    first, last = np.searchsorted(plan[0], [span.start, span.stop])
    return np.asarray(groups[0][plan[0][first:last] - span.start])


def _moments(batch: PairBatch, plan: Any, picks: Any, scales: Any) -> NDArray[np.float64]:
    left, right = plan[1]
    return batch.moments(_core.paired_distances([np.concatenate(picks)], left, right, scales))
