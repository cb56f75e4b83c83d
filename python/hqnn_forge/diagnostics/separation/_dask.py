"""A Dask array of features. The core runs on its chunks, and only small results come back."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np
from dask.base import compute
from dask.callbacks import Callback
from dask.delayed import delayed
from numpy.typing import NDArray

from hqnn_forge import _core, _progress

from ._local import LocalFeatures, check_matrix
from ._pairs import PairBatch, PairSampler

_CHUNKS_PER_STEP = 16
"""One step of the sum over all pairs sets this many chunks against as many others."""
_MOST_TILE_OPERATIONS = 2e10
"""A running task cannot be stopped, so chunks are cut until a pair takes under a second."""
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
        least_height = math.ceil(_LEAST_CHUNK_VALUES / self.shape[1])
        is_shredded = array.numblocks[0] > _CHUNKS_PER_STEP and array.chunksize[0] < least_height
        self._array = array.rechunk((least_height if is_shredded else array.chunks[0], -1))
        edges = pairwise(np.cumsum([0, *self._array.chunks[0]]).tolist())
        blocks = self._array.to_delayed().ravel()
        self._chunks = [
            (slice(first, last), delayed(_as_floats)(block))
            for (first, last), block in zip(edges, blocks, strict=True)
            if first < last
        ]

    def check_finite(self) -> None:
        _compute([delayed(_core.check_finite)([chunk], span.start) for span, chunk in self._chunks])

    def take(self, rows: NDArray[np.intp]) -> "DaskFeatures":
        return DaskFeatures(self._array[rows], 0)

    def summary(self, positive: NDArray[np.bool_] | None) -> "_core.Summary":
        parts = [
            _on_chunks(_core.summarise)(
                [chunk], None if positive is None else _ship(positive[span]), span.start
            )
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
        height = math.ceil(math.sqrt(_MOST_TILE_OPERATIONS / (self.shape[1] + 12)))
        parts = [
            ([chunk[first : first + height]], _ship(positive[span][first : first + height]))
            for span, chunk in self._chunks
            for first in range(0, span.stop - span.start, height)
        ]
        shared_scales = delayed(np.array(scales))

        def tile(i: int, j: int) -> Any:
            if i == j:
                return _on_chunks(_core.distance_sums)(*parts[i], shared_scales)
            return _on_chunks(_core.cross_distance_sums)(*parts[i], *parts[j], shared_scales)

        bands = _pieces(range(len(parts)), _CHUNKS_PER_STEP)
        total, n_done, n_tiles = np.zeros(2), 0, math.comb(len(parts) + 1, 2)
        with _progress.task("Pairwise distances") as update:
            for ours, theirs in combinations_with_replacement(bands, 2):
                tiles = [tile(i, j) for i in ours for j in theirs if i <= j]
                sums = _compute(tiles, lambda count, done=n_done: update((done + count) / n_tiles))
                total += np.sum(sums, axis=0)
                n_done += len(tiles)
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


def _compute(tasks: list[Any], report: Callable[..., None] = lambda _: None) -> tuple[Any, ...]:
    """The results. `report` gets the number finished: after each, or on a cluster after all."""
    pending = {task.key for task in tasks}

    def finished(key: object, *_: object) -> None:
        pending.discard(key)
        report(len(tasks) - len(pending))

    # Passed to this call alone: as a context, it would also see other threads' tasks.
    callbacks = [*Callback.active, (None, None, None, finished, None)]
    results: tuple[Any, ...] = compute(*tasks, callbacks=callbacks)
    report(len(tasks))
    return results


def _on_chunks(function: Callable[..., Any]) -> Any:
    """A function of the core, whose list arguments hold chunks, as a maker of tasks."""
    return delayed(partial(_call_aligned, function))


def _call_aligned(function: Callable[..., Any], *arguments: Any) -> Any:
    """A chunk that came from another worker may lie at any address in the message."""
    align = partial(np.require, requirements="A")
    return function(*(list(map(align, a)) if isinstance(a, list) else a for a in arguments))


def _ship(positive: NDArray[np.bool_]) -> Any:
    """Labels as a task, at one bit each in the graph."""
    return delayed(np.unpackbits)(np.packbits(positive), count=len(positive)).view(np.bool_)


def _as_floats(block: Any) -> NDArray[Any]:
    return LocalFeatures.of(block, 0).groups[0]


def _plan(sampler: PairSampler, batch: PairBatch) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows that a batch needs, ascending, and its pairs as positions among them."""
    rows, positions = np.unique(sampler.draw(batch), return_inverse=True)
    return rows, positions.reshape(2, -1)


def _pick(chunk: Any, span: slice, plan: Any) -> NDArray[Any]:
    first, last = np.searchsorted(plan[0], [span.start, span.stop])
    return np.asarray(chunk[plan[0][first:last] - span.start])


def _moments(batch: PairBatch, plan: Any, picks: Any, scales: Any) -> NDArray[np.float64]:
    left, right = plan[1]
    return batch.moments(_core.paired_distances([np.concatenate(picks)], left, right, scales))
