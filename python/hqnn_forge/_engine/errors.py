"""Why a measure or a backend does not take a model."""

from typing import TYPE_CHECKING

from hqnn_forge._tensors import has_finite_sum

if TYPE_CHECKING:
    from torch import Tensor


class NotApplicableError(ValueError, RuntimeError):
    """The measure is not defined for this model."""


class TargetError(TypeError, ValueError):
    """The model has no circuit, or several where one is needed."""


class NotFiniteError(ValueError):
    """The model has no finite result for one row of its data."""

    def __init__(self, row: int) -> None:
        super().__init__(row)
        self.row = row

    def __str__(self) -> str:
        return (
            f"the model's outputs or derivatives are not finite at row {self.row} of the data "
            "(a row of zeros, for one, has no amplitude encoding)"
        )


def check_finite_rows(values: "Tensor", first_row: int = 0) -> None:
    if not has_finite_sum(values):
        is_finite = values.isfinite().reshape(len(values), -1).all(dim=1)
        if not is_finite.all():
            raise NotFiniteError(first_row + int(is_finite.int().argmin()))


class UnsupportedError(Exception):
    """The backend that was tried cannot run this circuit."""


class UntraceableError(Exception):
    """One call of the circuit function cannot stand for all the rows."""


def cause_of(error: BaseException) -> str:
    """An error in one short line, to show beside the fallback that it led to."""
    first_line = str(error).partition("\n")[0].partition(". ")[0]
    return f"{type(error).__name__}: {first_line[:160]}"
