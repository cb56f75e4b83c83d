"""Whatever holds a user's numbers, as a tensor."""

import cmath
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn_forge._checks import check_finite, to_numbers, to_numpy


def to_tensor(name: str, values: Any) -> Tensor:
    """A tensor as it is; an array, data frame or list as a tensor of the same precision."""
    if isinstance(values, Tensor):
        return values
    array = to_numbers(values)  # torch alone would read a list of floats as float32
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, got {type(values).__name__} of {array.dtype}")
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))


def real_tensor(name: str, values: Any) -> Tensor:
    """A float64 CPU copy of real numbers."""
    tensor = to_tensor(name, values)
    if tensor.is_complex():
        raise TypeError(f"{name} must be real, got {tensor.dtype}")
    return tensor.detach().to("cpu", torch.float64, copy=True)


def is_wrapped(value: Tensor) -> bool:
    """Whether a tensor stands for many, inside `vmap` or another of torch's transforms."""
    functorch = torch._C._functorch
    return functorch.is_functorch_wrapped_tensor(value) or functorch.is_legacy_batchedtensor(value)


def is_batched(value: Tensor) -> bool:
    """Whether a `vmap` at any level runs over the tensor."""
    functorch = torch._C._functorch
    while functorch.is_functorch_wrapped_tensor(value):
        if functorch.is_batchedtensor(value):
            return True
        value = functorch.get_unwrapped(value)
    return False


def is_tracing() -> bool:
    """Whether `torch.jit.trace` is at work."""
    return torch._C._get_tracing_state() is not None


def is_in_forward_mode() -> bool:
    return bool(torch.autograd.forward_ad._current_level >= 0)


def is_under_transform(value: Tensor) -> bool:
    """Whether the tensor is under a `torch.func` transform, or has a forward-mode tangent."""
    return is_wrapped(value) or torch.autograd.forward_ad.unpack_dual(value).tangent is not None


def is_differentiated(value: Tensor) -> bool:
    """Whether torch follows the tensor in any mode, so that its numbers must stay in torch."""
    return is_under_transform(value) or (value.requires_grad and torch.is_grad_enabled())


@contextmanager
def all_rows_of(values: Tensor) -> Iterator[Tensor]:
    """A block in which to look at a tensor's numbers, also inside `vmap`."""
    with torch._C._DisableFuncTorch():
        yield torch.func.debug_unwrap(values).detach()


def has_finite_sum(values: Tensor) -> bool:
    """Several times cheaper than a test of each entry, but finite entries may overflow."""
    # From this size torch wakes its threads, which then spin for milliseconds beside the core's.
    if 2**15 <= values.numel() < 2**22 and values.is_cpu:
        with np.errstate(all="ignore"):
            return cmath.isfinite(to_numpy(values).sum())
    return cmath.isfinite(values.detach().sum().item())


def check_finite_tensor(name: str, values: Tensor) -> None:
    with all_rows_of(values) as plain:
        if not has_finite_sum(plain):
            check_finite(name, to_numpy(plain))


def feature_tensor(x: Any, width: int) -> Tensor:
    """`x` as a finite floating-point tensor of shape (..., `width`)."""
    features = to_tensor("x", x)
    if features.ndim == 0 or features.shape[-1] != width:
        raise ValueError(f"x must have shape (..., {width}), got {tuple(features.shape)}")
    if features.is_complex():
        raise TypeError(f"x must be real, got {features.dtype}")
    if not features.is_floating_point():  # a TorchLayer would round its weights to integers
        features = features.to(torch.get_default_dtype())
    check_finite_tensor("x", features)
    return features


def real_rows(name: str, values: Any, width: int) -> Tensor:
    """`values` as a finite float64 CPU matrix with `width` columns, outside any graph."""
    rows = to_tensor(name, values)
    if rows.is_complex() or rows.dtype == torch.bool:
        raise TypeError(f"{name} must hold real numbers, got {rows.dtype}")
    if rows.ndim != 2 or rows.shape[1] != width:
        raise ValueError(f"{name} must have shape (n, {width}), got {tuple(rows.shape)}")
    rows = rows.detach().to("cpu", torch.float64)
    check_finite_tensor(name, rows)
    return rows
