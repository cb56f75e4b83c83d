"""What the weights that are not dead can do: their typical gradient, and their true number."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hqnn_forge._engine import Circuit, NotApplicableError, undisturbed, uniform_rows
from hqnn_forge._tolerances import RANK_CUTOFF, ZERO_VARIANCE

from ._fisher.information import descending_eigenvalues
from ._paulis.variances import MAX_WEIGHED_OUTPUTS, weight_laws
from ._paulis.walks import Law, walk
from ._sampling.draws import current_values, drawn_data, seeded
from ._sampling.probes import output_spread, shot_spread
from .gradients import CostFn, GradientVarianceResult, cost_gradients, walked_cost
from .quantum_fisher import summed_information

SMALL_VARIANCE = 1e-3  # a typical gradient then takes 2,000 shots to resolve
FIRST_OUTPUT = "the first output"
SMALL_WEIGHTS = 0.5  # radians
OTHER_RANGES = (0.1, 30, 1000)
CLEAR_GAP = 1e6  # between the least eigenvalue that counts and the next
# Ranges of the weights. Small ones keep a deep circuit well conditioned.
_RANK_POINTS = ((0, 2 * math.pi), (-0.2, 0.2), (-1, 1))


class _Cost(NamedTuple):
    name: str
    function: CostFn | None
    size: float
    shot_spread: float


def typical_gradient(
    circuit: Circuit,
    dead: Mapping[str, Tensor],
    first: GradientVarianceResult,
    sample: Callable[..., GradientVarianceResult],
    most_draws: int,
    simulates: bool,
) -> dict[str, Any]:
    """The mean variance of the live weights that move a cost, for outputs of size 1.

    The cost is the first output, whose result is `first`. Where that looks flat, `sample`
    also measures a mixture of all outputs, such as a linear head forms, and the steeper one
    counts. A flat circuit is then tried at its own weights and, without data, on other inputs.
    Without `simulates`, normal weights of the same size stand in for its own, if those are small.
    """
    live = ~_concatenated(dead)
    if not live.any():
        return {"n_live_weights": 0}

    def figures(cost: _Cost, result: GradientVarianceResult) -> dict[str, Any]:
        is_unsure = math.isnan(result.total_variance_error) and result.in_reach is None
        if is_unsure and most_draws > result.n_samples:
            result = sample(most_draws, cost_fn=cost.function)
        variances = _concatenated(result.per_tensor) / cost.size**2
        moves = variances > ZERO_VARIANCE if result.in_reach is None else result.in_reach
        moving = variances[live & moves]
        count = len(moving) or int(live.sum())
        variance, scale = float(moving.sum()) / count, cost.size**2 * count
        error, bound = result.total_variance_error / scale, result.total_variance_bound / scale
        shot_variance = (cost.shot_spread / cost.size) ** 2
        steepest = bound if result.is_only_a_bound else variance
        return {
            "live_cost": cost.name,
            "n_live_weights": count,
            "n_live_draws": result.n_samples,
            "live_variance": variance,
            "live_variance_error": error,
            "live_bound": bound if math.isnan(error) else variance + 3 * error,
            "shot_variance": shot_variance,
            "is_live_a_bound": result.is_only_a_bound,
            # The shift rule's estimate from S shots a circuit has a variance of up to 1 / (2 S)
            # times that of a shot.
            "shots_to_resolve": math.ceil(2 * shot_variance / steepest)
            if steepest > 1e-300
            else math.inf,
        }

    def mixture(outputs: Tensor) -> Tensor:
        return outputs.flatten() @ signs[: outputs.numel()].to(outputs)

    sizes = [output_spread(measurement) for measurement in circuit.measurements]
    spreads = [shot_spread(measurement) for measurement in circuit.measurements]
    cost = _Cost(FIRST_OUTPUT, None, sizes[0], spreads[0])
    found = figures(cost, first)
    n_outputs = circuit.n_outputs
    if found["live_variance"] < SMALL_VARIANCE and 1 < n_outputs <= MAX_WEIGHED_OUTPUTS:
        signs = 2 * (torch.randperm(n_outputs, generator=torch.Generator().manual_seed(0)) % 2) - 1
        mixed = _Cost("a mixture of the outputs", mixture, math.hypot(*sizes), math.hypot(*spreads))
        other = figures(mixed, sample(cost_fn=mixture))
        if other["live_variance"] > found["live_variance"]:
            cost, found = mixed, other
    if found["live_bound"] < SMALL_VARIANCE:
        scale = cost.size**2 * found["n_live_weights"]
        n_rows = max(min(first.n_samples, most_draws, 100), 2)
        with suppress(NotApplicableError):
            own = _own_total(circuit, cost, n_rows) if simulates else _total_if_small(circuit, cost)
            found |= {"own_variance": own / scale, "is_own_walked": not simulates}
        if circuit.n_features and not circuit.has_data:
            options = {"cost_fn": cost.function}
            totals = _at_other_ranges(lambda s: sample(input_scale=s, **options))
            found["variance_at_other_ranges"] = max(totals, default=0) / scale
    return found


def _own_total(circuit: Circuit, cost: _Cost, n_rows: int) -> float:
    """The mean squared length of the cost's gradient at the circuit's own weights."""
    generator = torch.Generator().manual_seed(0)
    inputs = uniform_rows(
        n_rows if circuit.n_features else 1, circuit.n_features, math.pi, generator
    )
    if circuit.has_data:
        inputs = drawn_data(circuit, torch.rand(n_rows, 1, generator=generator))
    values = current_values(circuit, circuit.trainable)
    gradients = cost_gradients(circuit, inputs, circuit.has_data, values, cost.function)
    return float((gradients**2).sum(axis=1).mean())


def _total_if_small(circuit: Circuit, cost: _Cost) -> float:
    spread = float(_concatenated(current_values(circuit, circuit.trainable)).square().mean().sqrt())
    if spread > SMALL_WEIGHTS:
        raise NotApplicableError("its weights are not small")
    small = Law(0, max(spread, 0.01), is_normal=True)
    laws = [small if law else None for law in weight_laws(circuit, "uniform")]
    inputs = circuit.data_rows if circuit.has_data else math.pi
    with undisturbed(circuit.module):
        walked = walk(
            circuit, walked_cost(circuit, cost.function), laws, inputs, seeded(None), 2**17
        )
    return walked.result.total_variance


def _at_other_ranges(sample: Callable[[float], GradientVarianceResult]) -> Iterator[float]:
    for scale in OTHER_RANGES:
        with suppress(NotApplicableError, ValueError):  # the circuit does not take such inputs
            yield sample(scale).total_variance


def independent_directions(
    circuit: Circuit,
    dead: Mapping[str, Tensor],
    generator: torch.Generator,
    require: Callable[[int], None],
    least_rows: int,
) -> tuple[dict[str, Any], Tensor]:
    """The rank of the live weights' quantum Fisher matrix at generic values, and its spectrum.

    A rank that is reached at one point is reached at almost all. So where the spectrum has no clear
    gap, other points are tried, and the highest rank counts. ``is_settled`` is false if it may
    still be too low. `require` is told of each count of rows, and may refuse it.
    """
    live = ~_concatenated(dead)
    if not live.any():
        raise NotApplicableError("all weights are dead")
    found = []
    for low, high in _RANK_POINTS:
        values = {
            name: torch.empty(1, *mask.shape, dtype=torch.float64).uniform_(
                low, high, generator=generator
            )
            for name, mask in dead.items()
        }
        rows = _more_rows(circuit, generator, require)
        found.append(_rank_at(circuit, live, values, rows, least_rows))
        best = max(found, key=lambda point: (point[0]["rank"], point[0]["is_settled"]))
        if best[0]["is_settled"]:
            break
    return best


def _more_rows(
    circuit: Circuit, generator: torch.Generator, require: Callable[[int], None]
) -> Iterator[Tensor]:
    """One prepared row, and then each time three times as many as so far, while the data lasts."""
    data, n_rows = None, 0
    if circuit.has_data:
        data = circuit.data_rows.unique(dim=0)
        data = data[torch.randperm(len(data), generator=generator)]
    while data is None or n_rows < len(data):
        more = 3 * n_rows or 1
        require(n_rows + more)
        if data is None:
            inputs = torch.empty(more, circuit.n_features, dtype=torch.float64)
            yield circuit.prepare(inputs.uniform_(-math.pi, math.pi, generator=generator))
        else:
            yield data[n_rows : n_rows + more]
        n_rows += more


def _rank_at(
    circuit: Circuit,
    live: Tensor,
    values: Mapping[str, Tensor],
    more_rows: Iterator[Tensor],
    least_rows: int,
) -> tuple[dict[str, Any], Tensor]:
    """Rows are added until the rank is full, or until three times as many again add nothing.

    A branch on an input's value may be missed by fewer than `least_rows`.
    """
    total, n_rows, rank = torch.zeros(()), 0, -1
    for rows in more_rows:
        total = total + summed_information(circuit, rows, values)
        n_rows, before = n_rows + len(rows), rank
        # A live weight that leaves the state alone sits in an observable or an untaken branch.
        counted = live & (total.diagonal() > 0)
        if not counted.any():
            raise NotApplicableError("no live weight moves the state")
        matrix = total[counted][:, counted] / n_rows
        # On a unit diagonal, a weight that is weak or damped by noise still counts in full.
        scale = matrix.diagonal().rsqrt()
        levels = descending_eigenvalues(scale[:, None] * matrix * scale)
        levels = levels / levels[0]
        rank = int((levels > RANK_CUTOFF).sum())
        is_full = rank == len(matrix)
        has_stopped = not circuit.n_features or (rank == before and n_rows >= least_rows)
        if is_full or has_stopped:
            break
    has_gap = is_full or levels[rank - 1] > CLEAR_GAP * max(float(levels[rank]), 1e-16)
    is_settled = bool(is_full or (has_stopped and has_gap))
    section = {"n_params": len(matrix), "n_data": n_rows, "rank": rank, "is_settled": is_settled}
    return section, descending_eigenvalues(matrix)


def _concatenated(tensors: Mapping[str, Tensor]) -> Tensor:
    flat = [tensor.flatten() for tensor in tensors.values()]
    if not flat:
        raise NotApplicableError("the circuit has no weights")
    return torch.cat(flat)
