"""Whether a model takes one row alone, and what to do if it does not."""

from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from hqnn_forge._engine.errors import NotApplicableError, cause_of
from hqnn_forge._engine.isolation import recording_gradients
from hqnn_forge._engine.trace.modes import leaves_in

from .calls import Call, Measuring
from .parameters import trainable_or_all
from .passes import Passes


class RowForm(NamedTuple):
    """How the model gives one row's result.

    Attributes
    ----------
    copies
        1 if it takes the row alone; 2 if it needs a batch but keeps the rows apart; 0 if each row's
        result depends on the whole batch, as under batch statistics.
    cause
        Why it is not simply run on one row in float64.
    result, calls
        Of the first row, with the autograd graph.
    """

    copies: int
    in_float64: bool
    cause: str | None
    result: Any
    calls: list[Call]


def find_row_form(passes: Passes, rows: NDArray[Any]) -> RowForm:
    """By trial, on the first of a few rows."""
    errors: list[Exception] = []
    every = trainable_or_all(dict(passes.module.named_parameters())).values()
    measured = [parameter for parameter in every if parameter.is_floating_point()]

    def attempt(some: NDArray[Any], in_float64: bool) -> tuple[Any, list[Call]] | None:
        handler = Measuring()
        try:
            with recording_gradients():
                data = passes.tensor(some, in_float64)
                leaves: Any = {p: p.detach().clone().requires_grad_() for p in measured}
                return passes(data, handler, leaves, in_float64=in_float64), handler.calls
        except (NotApplicableError, MemoryError):
            raise
        except Exception as error:
            errors.append(error)
            return None

    for in_float64 in (True, False):
        alone = attempt(rows[:1], in_float64)
        cause = cause_of(errors[-1]) if errors else None
        if alone and _first_tensor(alone[0]).isfinite().all():
            return RowForm(1, in_float64, cause, *alone)
        if together := attempt(rows, in_float64):
            results = _first_tensor(together[0])
            if results.shape[:1] == (len(rows),) and results[0].isfinite().all():
                twice = attempt(rows[[0, 0]], in_float64)
                is_apart = twice and torch.allclose(_first_tensor(twice[0])[0], results[0])
                cause = cause or "its result for one row is not finite"
                first = together[0][:1] if torch.is_tensor(together[0]) else together[0]
                return RowForm(2 if is_apart else 0, in_float64, cause, first, together[1])
        if alone:
            return RowForm(1, in_float64, cause, *alone)
    raise errors[0]


def _first_tensor(result: Any) -> Tensor:
    return next((leaf for leaf in leaves_in(result) if torch.is_tensor(leaf)), torch.zeros(0))
