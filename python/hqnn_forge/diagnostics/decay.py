"""How fast a sweep's gradient variance falls with the number of qubits."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import special

from hqnn_forge._records import scalar_fields
from hqnn_forge._tolerances import ZERO_VARIANCE

CONFIDENCE = 0.95


class Variance(Protocol):
    """What a fit reads of a `GradientVarianceResult`."""

    @property
    def init(self) -> str: ...
    @property
    def n_qubits(self) -> int: ...
    @property
    def n_layers(self) -> int: ...
    @property
    def total_variance(self) -> float: ...
    @property
    def total_variance_error(self) -> float: ...
    @property
    def is_only_a_bound(self) -> bool: ...


@dataclass(frozen=True)
class GradientDecay:
    """A fit of total variance = `amplitude` · `factor` ** n_qubits.

    Attributes
    ----------
    n_layers
        None if the depth changes with the width.
    factor, low, high
        What each further qubit multiplies the variance by, and its 95% interval. An interval that
        lies below 1 is evidence of a barren plateau.
    """

    init: str
    n_layers: int | None
    factor: float
    low: float
    high: float
    amplitude: float

    def to_dict(self) -> dict[str, Any]:
        """The fields."""
        return scalar_fields(self)


def gradient_decay(results: Sequence[Variance]) -> list[GradientDecay]:
    """Fit the decay per qubit to the results of `gradient_variance_sweep`.

    There is one fit for each `init` and depth that has a variance above zero at two widths or more.
    If no depth has, the depths are pooled. Results that are only bounds are left out. The
    interval comes from the standard errors, and is
    widened where the points scatter about the line by more than those explain.
    """
    for by_depth in (True, False):
        groups = defaultdict(list)
        for result in results:
            if result.total_variance > ZERO_VARIANCE and not result.is_only_a_bound:
                groups[result.init, result.n_layers if by_depth else None].append(result)
        if fits := [
            _fit(*key, group)
            for key, group in groups.items()
            if len({result.n_qubits for result in group}) > 1
        ]:
            return fits
    raise ValueError(
        "results must hold a variance above zero at two or more widths, "
        f"got {[(result.n_qubits, result.total_variance) for result in results]}"
    )


def _fit(init: str, n_layers: int | None, group: list[Variance]) -> GradientDecay:
    widths, totals, errors = np.array(
        [(r.n_qubits, r.total_variance, r.total_variance_error) for r in group]
    ).T
    known = bool((errors > 0).all())
    weights = totals / errors if known else np.ones(len(group))
    line, covariance = np.polyfit(widths, np.log(totals), 1, w=weights, cov="unscaled")
    level, freedom = (1 + CONFIDENCE) / 2, len(group) - 2
    reach = special.ndtri(level) if known else 0.0 if freedom else math.inf
    if freedom:
        scatter = np.linalg.norm(weights * (np.log(totals) - np.polyval(line, widths)))
        quantile = special.ndtri(level) if known else special.stdtrit(freedom, level)
        reach = max(reach, quantile * scatter / math.sqrt(freedom))
    margin = reach * math.sqrt(covariance[0, 0])
    factor, low, high, amplitude = np.exp([line[0], line[0] - margin, line[0] + margin, line[1]])
    return GradientDecay(init, n_layers, float(factor), float(low), float(high), float(amplitude))
