"""What the weights that are not dead can do: their typical gradient, and their true number."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from hqnn_forge._engine import Circuit, NotApplicableError
from hqnn_forge._tolerances import RANK_CUTOFF, ZERO_VARIANCE

from ._fisher.information import descending_eigenvalues
from ._sampling.probes import output_size
from .gradients import GradientVarianceResult
from .quantum_fisher import summed_information

SMALL_VARIANCE = 1e-3  # a typical gradient then takes 2,000 shots to resolve
FIRST_OUTPUT = "the first output"


def typical_gradient(
    circuit: Circuit,
    dead: Mapping[str, Tensor],
    first: GradientVarianceResult,
    sample: Callable[..., GradientVarianceResult],
) -> dict[str, Any]:
    """The mean variance of the live weights that move a cost, for outputs of size 1.

    The cost is the first output, whose result is `first`. Where that looks flat, `sample` also
    measures a mixture of all outputs, such as a linear head forms, and the steeper one counts.
    """
    live = ~_concatenated(dead)
    if not live.any():
        return {"n_live_weights": 0}

    def figures(cost: str, result: GradientVarianceResult, size: float) -> Any:
        variances = _concatenated(result.per_tensor) / size**2
        moving = variances[live & (variances > ZERO_VARIANCE)]
        count = len(moving) or int(live.sum())
        variance = float(moving.sum()) / count
        return {
            "live_cost": cost,
            "n_live_weights": count,
            "live_variance": variance,
            "live_variance_error": result.total_variance_error / size**2 / count,
            # The shift rule's estimate from S shots a circuit has a variance of up to 1 / (2 S).
            "shots_to_resolve": math.ceil(2 / variance) if variance else math.inf,
        }

    def mixture(outputs: Tensor) -> Tensor:
        return outputs.flatten() @ signs[: outputs.numel()].to(outputs)

    sizes = [output_size(measurement) for measurement in circuit.measurements]
    costs = [figures(FIRST_OUTPUT, first, sizes[0])]
    if costs[0]["live_variance"] < SMALL_VARIANCE and (n_outputs := circuit.n_outputs) > 1:
        signs = 2 * (torch.randperm(n_outputs, generator=torch.Generator().manual_seed(0)) % 2) - 1
        result = sample(cost_fn=mixture)
        costs.append(figures("a mixture of the outputs", result, math.hypot(*sizes)))
    steepest: dict[str, Any] = max(costs, key=lambda cost: cost["live_variance"])
    return steepest


def independent_directions(
    circuit: Circuit,
    dead: Mapping[str, Tensor],
    generator: torch.Generator,
    require: Callable[[int], None],
    least_rows: int,
) -> tuple[dict[str, Any], Tensor]:
    """The rank of the live weights' quantum Fisher matrix at generic values, and its spectrum.

    Random rows are added until the rank is full, or until three times as many again add nothing.
    A branch on an input's value may be missed by fewer than `least_rows`. `require` is told of each
    count of rows, and may refuse it.
    """
    live = ~_concatenated(dead)
    if not live.any():
        raise NotApplicableError("all weights are dead")
    values = {
        name: torch.empty(1, *mask.shape, dtype=torch.float64).uniform_(
            0, 2 * math.pi, generator=generator
        )
        for name, mask in dead.items()
    }

    total, n_rows, rank = torch.zeros(()), 0, -1
    while True:
        more = 3 * n_rows or 1
        require(n_rows + more)
        inputs = torch.empty(more, circuit.n_features, dtype=torch.float64)
        inputs.uniform_(-math.pi, math.pi, generator=generator)
        total = total + summed_information(circuit, circuit.prepare(inputs), values)
        n_rows, before = n_rows + more, rank
        # A live weight that leaves the state alone sits in an observable or an untaken branch.
        counted = live & (total.diagonal() > 0)
        if not counted.any():
            raise NotApplicableError("no live weight moves the state")
        matrix = total[counted][:, counted] / n_rows
        # On a unit diagonal, a weight that is weak or damped by noise still counts in full.
        scale = matrix.diagonal().rsqrt()
        levels = descending_eigenvalues(scale[:, None] * matrix * scale)
        rank = int((levels > RANK_CUTOFF * levels[0]).sum())
        has_settled = rank == before and n_rows >= least_rows
        if rank == len(matrix) or not circuit.n_features or has_settled:
            section = {"n_params": len(matrix), "n_data": n_rows, "rank": rank}
            return section, descending_eigenvalues(matrix)


def _concatenated(tensors: Mapping[str, Tensor]) -> Tensor:
    flat = [tensor.flatten() for tensor in tensors.values()]
    if not flat:
        raise NotApplicableError("the circuit has no weights")
    return torch.cat(flat)
