"""Separation in time linear in the rows: the mean distances come from sampled pairs.

The pass that gives the other measures also gives the exact mean *squared* distance. A sample that
falls short of it has missed outliers, and the shortfall is the variance that it has not seen.
"""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hqnn_forge import _core, _progress
from hqnn_forge._checks import check_count, positive_class

from ._measures import SeparationMeasures, as_features
from ._pairs import PairBatch, PairSampler

_FIRST_PAIRS = 4096
"""Pairs of each kind that are sampled before any error is judged."""
_MOST_GROWTH = 4096
"""How many times over one round may multiply a sample."""
_SAMPLING_COST = 100
"""About how many pairs the exact kernel sums in the time that one sampled pair takes."""
_MOST_DOUBT = 0.2
"""The relative uncertainty of a variance above which its standard error is not trusted."""
_ROUNDING = 1e-12
"""A relative difference below this says nothing about the data."""


@dataclass(frozen=True)
class SeparationEstimate:
    """The result of `estimate_separation`.

    Attributes
    ----------
    measures : SeparationMeasures
        Of all rows. Only the two mean distances and their ratio are estimates.
    standard_errors : mapping
        Those of ``mean_within_distance``, ``mean_between_distance`` and ``distance_ratio``; all 0
        if every pair was summed.
    converged : bool
        Whether both means reached `rtol`, with errors that can be trusted.
    n_pairs : int
        How many distances the means rest on.
    """

    measures: SeparationMeasures
    standard_errors: Mapping[str, float] = field(hash=False)
    converged: bool
    n_pairs: int

    def to_dict(self) -> dict[str, Any]:
        """The fields of `measures`, followed by the other three."""
        return self.measures.to_dict() | {
            "standard_errors": dict(self.standard_errors),
            "converged": self.converged,
            "n_pairs": self.n_pairs,
        }


class _Stratum:
    """The pairs of two given classes, and a sample of their distances in units of `rms`."""

    def __init__(self, classes: tuple[int, int], n_pairs: int, rms: float) -> None:
        self.classes, self.n_pairs, self.rms = classes, n_pairs, rms
        self.size = 0
        self.sums = np.zeros(5)

    def batches(self, count: int, n_features: int, seed: int) -> list[PairBatch]:
        """The next `count` pairs, in batches whose rows take some tens of megabytes."""
        step = min(2**18, max(2**22 // n_features, 64))
        end = self.size + count
        return [
            PairBatch(self.classes, min(step, end - first), (seed, *self.classes, first), self.rms)
            for first in range(self.size, end, step)
        ]

    def statistics(self) -> tuple[float, float, float]:
        """The mean, the variance of one distance, and the uncertainty of that variance."""
        n = self.size
        mean, u1, u2, u3, u4 = (self.sums / n).tolist()
        # Over all pairs, x² − 1 = u² + 2u has the mean 0.
        shortfall = -(u2 + 2 * u1)
        by_chance = 4 * math.sqrt(max(u4 + 4 * u3 + 4 * u2 - shortfall**2, 0) / n)
        unseen = max(shortfall - by_chance - _ROUNDING, 0)
        seen = max(u2 - u1**2, 0) * n / (n - 1)
        return mean, seen + unseen, unseen + math.sqrt(max(u4 - u2**2, 0) / n)


@dataclass(frozen=True)
class _Sum:
    """A sum of distances over some strata, in the core's scaled unit."""

    value: float = 0.0
    error: float = 0.0
    wanted: dict[_Stratum, float] = field(default_factory=dict)
    """The sample sizes to go on to; none once the sum has converged."""


def _judge(strata: list[_Stratum], rtol: float) -> _Sum:
    """What the samples so far say of the strata's sum, and how many more pairs it needs."""
    if not strata:
        return _Sum()
    sizes = np.array([stratum.size for stratum in strata])
    means, variances, doubts = np.array([stratum.statistics() for stratum in strata]).T
    weights = np.array([stratum.n_pairs * stratum.rms for stratum in strata])
    unit = float(weights.sum())  # scaled sums are too large to square
    weights /= unit
    value = float(np.sum(weights * means))
    variance = float(np.sum(weights**2 * variances / sizes))
    allowed = max(min(rtol, 1) * value, _ROUNDING) ** 2
    is_trusted = np.sum(weights**2 * doubts / sizes) <= _MOST_DOUBT * variance + _ROUNDING**2

    wanted = {}
    if variance > allowed or not is_trusted:
        deviations = weights * np.sqrt(variances)
        needed = 1.1 * deviations * deviations.sum() / allowed  # Neyman's allocation, and a margin
        needed = needed if is_trusted else np.maximum(needed, 2 * sizes)
        wanted = dict(zip(strata, needed.tolist(), strict=True))
    return _Sum(unit * value, unit * math.sqrt(variance), wanted)


def estimate_separation(
    F: Any, y: Any, *, rtol: float = 1e-4, max_pairs: int = 10**9, seed: int = 0
) -> SeparationEstimate:
    """The separation measures of all rows, in time linear in their number.

    The Fisher ratio, the effective rank and the alignment are exact. The two mean distances come
    from random pairs, or from all pairs where that is cheaper.

    Parameters
    ----------
    F, y : array-like
        As for `separation_measures`.
    rtol : float
        The relative standard error to reach for each mean distance.
    max_pairs : int
        The most distances that the means may rest on, sampled or not; at least 6.
    seed : int
        Decides the pairs, which are the same for every layout and chunking of `F`.

    Returns
    -------
    SeparationEstimate
        Its `converged` is false if `max_pairs` ran out before `rtol` was reached, or while a few
        outliers still left the error itself uncertain.

    Raises
    ------
    TypeError, ValueError
        As `separation_measures` does, or if `rtol`, `max_pairs` or `seed` is out of range.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=200_000)
    >>> estimate = estimate_separation(rng.normal(size=(200_000, 4)) + y[:, None], y, rtol=1e-3)
    >>> estimate.converged, round(estimate.measures.distance_ratio, 1)
    (True, 1.2)
    """
    if not isinstance(rtol, numbers.Real) or isinstance(rtol, bool) or not 0 < rtol < math.inf:
        raise ValueError(f"rtol must be a positive, finite number, got {rtol!r}")
    max_pairs, seed = check_count("max_pairs", max_pairs, 6), check_count("seed", seed, 0)
    features = as_features(F, 3)
    n_rows, n_features = features.shape
    positive = positive_class(y, n_rows)
    summary = features.summary(positive)
    scales = summary.distance_scales()

    all_pairs = math.comb(n_rows, 2)
    within_strata, between_strata = _strata(summary)
    wanted: dict[_Stratum, float] = dict.fromkeys(within_strata + between_strata, _FIRST_PAIRS)
    within = between = _Sum()
    sampler = PairSampler(positive)
    n_sampled = 0
    while wanted:
        n_missing = sum(max(size - stratum.size, 0) for stratum, size in wanted.items())
        if all_pairs <= min(max_pairs, _SAMPLING_COST * n_missing):
            within, between = map(_Sum, features.distance_sums(positive, scales))
            return _estimate(summary, within, between, all_pairs)
        counts = _next_round(wanted, max_pairs - n_sampled)
        if not counts:
            break
        work = [(s, b) for s, count in counts.items() for b in s.batches(count, n_features, seed)]
        with _progress.task("Sampled distances") as update:
            moments = features.sample_moments(sampler, [batch for _, batch in work], scales)
            for done, ((stratum, batch), sums) in enumerate(zip(work, moments, strict=True), 1):
                stratum.size += batch.size
                stratum.sums += sums
                update(done / len(work))
        n_sampled += sum(counts.values())
        within, between = _judge(within_strata, rtol), _judge(between_strata, rtol)
        wanted = within.wanted | between.wanted
    return _estimate(summary, within, between, n_sampled)


def _strata(summary: "_core.Summary") -> tuple[list[_Stratum], list[_Stratum]]:
    """Those within the classes and that between them, but none whose distances are all 0."""
    n0, n1 = summary.counts
    rms0, rms1, rms_between = summary.rms_distances()
    within = [_Stratum((0, 0), math.comb(n0, 2), rms0), _Stratum((1, 1), math.comb(n1, 2), rms1)]
    between = [_Stratum((0, 1), n0 * n1, rms_between)]
    return [s for s in within if s.rms > 0], [s for s in between if s.rms > 0]


def _next_round(wanted: dict[_Stratum, float], budget: int) -> dict[_Stratum, int]:
    """How many more pairs each stratum gets, of at most `budget` in all."""
    counts = {
        stratum: max(math.ceil(min(size, _MOST_GROWTH * (stratum.size + 1))) - stratum.size, 0)
        for stratum, size in wanted.items()
    }
    total = max(sum(counts.values()), budget, 1)
    counts = {stratum: count * budget // total for stratum, count in counts.items()}
    return {stratum: count for stratum, count in counts.items() if count > 0}


def _estimate(
    summary: "_core.Summary", within: _Sum, between: _Sum, n_pairs: int
) -> SeparationEstimate:
    measures = SeparationMeasures(*summary.measures(within.value, between.value))
    n0, n1 = summary.counts
    factor = summary.distance_factor()
    with np.errstate(all="ignore"):  # a sample may hold only zeros
        relative = math.hypot(*(np.divide(s.error, s.value) for s in (within, between) if s.error))
    standard_errors = {
        "mean_within_distance": within.error / (math.comb(n0, 2) + math.comb(n1, 2)) / factor,
        "mean_between_distance": between.error / (n0 * n1) / factor,
        "distance_ratio": relative * measures.distance_ratio
        if within.value or within.error
        else 0.0,
    }
    converged = not (within.wanted or between.wanted)
    return SeparationEstimate(measures, standard_errors, converged, n_pairs)
