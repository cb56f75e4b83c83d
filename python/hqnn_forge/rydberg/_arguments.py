"""Checks of physical quantities."""

import math
import numbers
from typing import Any

import torch
from torch import Tensor

from hqnn_forge._tensors import check_finite, to_tensor


def finite(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, got {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value!r}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if finite(name, value) <= 0:
        raise ValueError(f"{name} must be above 0, got {value!r}")
    return float(value)


def non_negative(name: str, value: Any) -> float:
    if finite(name, value) < 0:
        raise ValueError(f"{name} must be at least 0, got {value!r}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return value


def real_rows(name: str, values: Any, width: int) -> Tensor:
    """`values` as a finite float64 CPU matrix with `width` columns, outside any graph."""
    rows = to_tensor(name, values)
    if rows.is_complex() or rows.dtype == torch.bool:
        raise TypeError(f"{name} must hold real numbers, got {rows.dtype}")
    if rows.ndim != 2 or rows.shape[1] != width:
        raise ValueError(f"{name} must have shape (n, {width}), got {tuple(rows.shape)}")
    rows = rows.detach().to("cpu", torch.float64)
    check_finite(name, rows)
    return rows
