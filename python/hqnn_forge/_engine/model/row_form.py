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
    is_mixed
        Whether a row that it takes alone has another result in a batch.
    """

    copies: int
    in_float64: bool
    cause: str | None
    result: Any
    calls: list[Call]
    is_mixed: bool = False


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
        together = attempt(rows, in_float64)
        results = _first_tensor(together[0] if together else None)
        has_rows = results.shape[:1] == (len(rows),) and bool(results[0].isfinite().all())
        if alone and (first := _first_tensor(alone[0])).isfinite().all():
            is_mixed = has_rows and not _are_close(first, results[0])
            others = (attempt(row[None], in_float64) for row in rows[1:8])
            same = (other and _are_close(_first_tensor(other[0]), first) for other in others)
            if not is_mixed or is_constant(results) or not all(same):
                return RowForm(1, in_float64, cause, *alone, is_mixed)
            cause = "it gives every row alone the same result"
        if together and has_rows:
            twice = attempt(rows[[0, 0]], in_float64)
            is_apart = twice and _are_close(_first_tensor(twice[0])[0], results[0])
            cause = cause or "its result for one row is not finite"
            result = together[0][:1] if torch.is_tensor(together[0]) else together[0]
            return RowForm(2 if is_apart else 0, in_float64, cause, result, together[1])
        if alone:
            return RowForm(1, in_float64, cause, *alone)
    raise errors[0]


def is_constant(results: Tensor) -> bool:
    """Whether there are several rows of results, and all are alike."""
    return len(results) > 1 and torch.allclose(results, results[:1], rtol=1e-5, atol=1e-6)


def _are_close(first: Tensor, second: Tensor) -> bool:
    is_same_size = first.numel() == second.numel()
    return is_same_size and is_constant(torch.stack([first.flatten(), second.flatten()]))


def _first_tensor(result: Any) -> Tensor:
    return next((leaf for leaf in leaves_in(result) if torch.is_tensor(leaf)), torch.zeros(0))
