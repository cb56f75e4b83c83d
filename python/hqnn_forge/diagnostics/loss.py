"""A model's loss on its data, as autograd follows it from copies of the parameters."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from hqnn_forge._checks import check_fits_in_memory
from hqnn_forge._engine import Model
from hqnn_forge._training import LossFunction, Targets


def loss_at_own_weights(
    model: Model,
    data: NDArray[Any],
    targets: Targets,
    loss: LossFunction | None,
    parameters: Sequence[Tensor],
) -> tuple[Tensor, list[Tensor]]:
    """The loss of all rows as one batch, and the copies. Use it inside `undisturbed`."""
    check_fits_in_memory(
        f"the loss of {len(data):,} rows", 4 * len(data) * model.survey.row_bytes, "use fewer rows"
    )
    if loss is None:
        targets = targets.as_read_from(model, data, None)
    leaves = copies_of(parameters)
    result = model.result(data, dict(zip(parameters, leaves, strict=True)))
    return targets.loss(result, loss), leaves


def copies_of(values: Sequence[Tensor]) -> list[Tensor]:
    return [value.detach().double().clone().requires_grad_() for value in values]


def slopes_of(value: Tensor, leaves: Sequence[Tensor]) -> Sequence[Tensor]:
    """Zeros where no gradient arrives."""
    if not (value.requires_grad and leaves):
        return [torch.zeros_like(leaf) for leaf in leaves]
    return torch.autograd.grad(value, leaves, materialize_grads=True)
