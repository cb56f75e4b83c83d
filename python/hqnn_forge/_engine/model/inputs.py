"""Made-up rows, for when there is no data."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

ROW_FORMS: tuple[Callable[[Tensor], Tensor], ...] = (
    lambda rows: rows,
    lambda rows: rows / rows.norm(dim=-1, keepdim=True),
    lambda rows: rows.abs() / rows.norm(dim=-1, keepdim=True),
    lambda rows: (rows > 0).double(),
)
"""Make rows fit a circuit that takes anything, a unit vector, a positive one, or bits."""


def example_rows(width: int) -> Iterator[Tensor]:
    """A generic row in each of `ROW_FORMS`, and then zeros."""
    generator = torch.Generator().manual_seed(0)
    generic = 0.5 + torch.rand(width, generator=generator, dtype=torch.float64)
    generic[:1] *= -1
    yield from (form(generic) for form in ROW_FORMS)
    yield torch.zeros_like(generic)


def shown_rows(width: int) -> Iterator[Tensor]:
    """Rows that are easy to read in a drawing: zeros, then [-1, 2, 3, ...] in each form."""
    ramp = torch.arange(1, width + 1, dtype=torch.float64)
    ramp[:1] *= -1
    yield torch.zeros_like(ramp)
    yield from (form(ramp) for form in ROW_FORMS)
    yield from example_rows(width)


def uniform_rows(n_rows: int, width: int, scale: float, generator: torch.Generator) -> Tensor:
    """Rows that are uniform on ±scale."""
    return scale * (2 * torch.rand(n_rows, width, dtype=torch.float64, generator=generator) - 1)
