"""Rows to try a circuit on: some of its data, or made-up ones."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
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


def sampled_rows(data: NDArray[Any], count: int) -> NDArray[Any]:
    """Up to `count` rows at random, and the same ones each time."""
    if len(data) <= count:
        return data
    return data[np.sort(np.random.default_rng(0).choice(len(data), count, replace=False))]


def telling_rows(data: NDArray[Any], count: int) -> NDArray[Any]:
    """Up to `count` rows that hold each column's extremes and, if they are whole, each value."""
    if len(data) <= count:
        return data
    flat = data.reshape(len(data), -1)
    chosen = [flat.argmin(axis=0), flat.argmax(axis=0)]
    if flat.dtype.kind != "f" or not (flat[:count] % 1).any():
        chosen.append(np.unique(flat, return_index=True)[1] // flat.shape[1])
        chosen += [np.unique(column, return_index=True)[1] for column in flat.T[:count]]
    chosen.append(np.arange(0, len(data), -(-len(data) // count)))
    numbers = np.concatenate(chosen)
    first_seen = np.sort(np.unique(numbers, return_index=True)[1])
    return data.take(numbers[first_seen[:count]], axis=0)
