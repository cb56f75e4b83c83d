"""Whether a model's outputs are probabilities, whatever its weights."""

from typing import Any, Literal

import torch
from numpy.typing import NDArray
from torch import Tensor

from hqnn_forge._engine import Model, recording_gradients, undisturbed

N_DRAWS = 12
SPREAD = 3.0  # wide enough to carry a logit out of the unit interval
_ROUNDING = 1e-4


def output_range(model: Model, rows: NDArray[Any]) -> Literal["probabilities", "shares"] | None:
    """Outputs that stay between 0 and 1 at random weights are probabilities.

    They are shares if those of a row also sum to 1.
    """
    generator, tables = torch.Generator().manual_seed(0), []
    trained = [p for p in model.module.parameters() if p.requires_grad and p.is_floating_point()]
    for _ in range(N_DRAWS):
        values: dict[Tensor, Tensor] = {
            p: SPREAD * torch.randn(p.shape, generator=generator).double().to(p.device)
            for p in trained
        }
        with undisturbed(model.module), recording_gradients():
            try:
                outputs = model.result(rows, values)
            except (RuntimeError, ValueError):  # a model may hold its weights to a range
                continue
        if not isinstance(outputs, Tensor) or outputs.shape[:1] != (len(rows),):
            return None
        table = outputs.detach().reshape(len(rows), -1)
        if not table.is_floating_point() or ((table < -_ROUNDING) | (table > 1 + _ROUNDING)).any():
            return None
        tables.append(table[table.isfinite().all(dim=1)])
    if not sum(map(len, tables)):
        return None
    table = torch.cat(tables)
    are_shares = table.shape[1] > 1 and (table.sum(dim=1) - 1).abs().max() < _ROUNDING
    return "shares" if are_shares else "probabilities"
