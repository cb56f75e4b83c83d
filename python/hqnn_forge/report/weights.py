"""What the weights that are not dead can do: their typical gradient, and their true number."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from hqnn_forge import diagnostics
from hqnn_forge._engine import Circuit, NotApplicableError, as_layer, check_real_outputs
from hqnn_forge._tolerances import RANK_CUTOFF, ZERO_VARIANCE
from hqnn_forge.diagnostics._fisher.information import descending_eigenvalues
from hqnn_forge.diagnostics._sampling.probes import output_size

from .budget import Budget
from .findings import FIRST_OUTPUT, SMALL_VARIANCE

FEW_ROWS = 16


def typical_gradient(
    circuit: Circuit,
    dead: Mapping[str, Tensor],
    first: diagnostics.GradientVarianceResult,
    sample: Callable[..., diagnostics.GradientVarianceResult],
) -> dict[str, Any]:
    """The mean variance of the live weights that move a cost, for outputs of size 1.

    The cost is the first output, whose result is `first`. Where that looks flat, `sample` also
    measures a mixture of all outputs, such as a linear head forms, and the steeper one counts.
    """
    live = ~_concatenated(dead)
    if not live.any():
        return {"n_live_weights": 0}

    def figures(cost: str, result: diagnostics.GradientVarianceResult, size: float) -> Any:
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
    if costs[0]["live_variance"] < SMALL_VARIANCE and (n_outputs := count_outputs(circuit)) > 1:
        signs = 2 * (torch.randperm(n_outputs, generator=torch.Generator().manual_seed(0)) % 2) - 1
        result = sample(cost_fn=mixture)
        costs.append(figures("a mixture of the outputs", result, math.hypot(*sizes)))
    steepest: dict[str, Any] = max(costs, key=lambda cost: cost["live_variance"])
    return steepest


def count_outputs(circuit: Circuit) -> int:
    check_real_outputs(circuit.measurements)
    return sum(math.prod(m.shape(None, circuit.n_qubits)) for m in circuit.measurements)


def independent_directions(
    circuit: Circuit, dead: Mapping[str, Tensor], budget: Budget, generator: torch.Generator
) -> tuple[dict[str, Any], Tensor]:
    """The rank of the live weights' quantum Fisher matrix at generic values, and its spectrum.

    Random rows are added until the rank is full, or until three times as many again add nothing.
    """
    live = ~_concatenated(dead)
    if not live.any():
        raise NotApplicableError("all weights are dead")
    row_seconds = len(live) * budget.run
    budget.require(row_seconds, 4 * len(live) * budget.state_bytes + budget.gradient_bytes)
    shapes = {name: value.shape for name, value in circuit.weights.items()}
    twin = as_layer(circuit.qnode, shapes).double().requires_grad_(False)
    for name, value in circuit.weights.items():
        own = getattr(twin, name).copy_(value.detach())
        if name in dead:
            own.uniform_(0, 2 * math.pi, generator=generator).requires_grad_()

    total, n_rows, rank = torch.zeros(()), 0, -1
    while True:
        more = 3 * n_rows or 1
        budget.require((n_rows + more) * row_seconds)
        inputs = torch.empty(more, circuit.n_features, dtype=torch.float64)
        inputs.uniform_(-math.pi, math.pi, generator=generator)
        rows = circuit.prepare(inputs) if circuit.n_features else None
        total = total + more * diagnostics.quantum_fisher_matrix(twin, rows).matrix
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
        # A branch on an input's value may be missed by very few rows.
        enough = n_rows >= FEW_ROWS or FEW_ROWS * row_seconds > 1
        if rank == len(matrix) or rows is None or (rank == before and enough):
            section = {"n_params": len(matrix), "n_data": n_rows, "rank": rank}
            return section, descending_eigenvalues(matrix)


def _concatenated(tensors: Mapping[str, Tensor]) -> Tensor:
    flat = [tensor.flatten() for tensor in tensors.values()]
    if not flat:
        raise NotApplicableError("the circuit has no weights")
    return torch.cat(flat)
