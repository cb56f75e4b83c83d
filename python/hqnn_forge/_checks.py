"""Argument checks that the whole package shares. Loads neither torch nor PennyLane."""

import math
import numbers
import sys
from collections.abc import Collection
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._limits import MAX_GATES, available_memory


def is_integer(value: object) -> bool:
    """Whether `value` is a Python or NumPy integer, and not a bool."""
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def check_count(name: str, value: Any, minimum: int = 1, maximum: int | None = None) -> int:
    """`value` as an int, if it is an integer from `minimum` to `maximum`."""
    if not is_integer(value) or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}")
    if maximum is not None and value > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, got {value:,}")
    return int(value)


def check_gate_count(cause: str, n_gates: int) -> None:
    if n_gates > MAX_GATES:
        raise ValueError(f"{cause} would take {n_gates:,} gates, but the limit is {MAX_GATES:,}")


def check_number(name: str, value: Any) -> None:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
        raise ValueError(f"{name} must be a finite number of at least 0, got {value!r}")


def check_quantity(
    name: str, value: Any, *, above: float = -math.inf, minimum: float = -math.inf
) -> float:
    """A physical quantity as a float. Unlike a setting, it may be negative but never a bool."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, got {value!r}")
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, got {value!r}")
    if number <= above or number < minimum:
        bound = f"above {above}" if number <= above else f"at least {minimum}"
        raise ValueError(f"{name} must be {bound}, got {value!r}")
    return number


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return value


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def check_fits_in_memory(what: str, n_bytes: int, remedy: str) -> None:
    """Refuse a result that the machine cannot hold, before any work is done."""
    if n_bytes < 2**28:  # asking the system would cost more than a small call does
        return
    available = available_memory()
    if n_bytes > available:
        raise MemoryError(
            f"{what} would take {_gigabytes(n_bytes)}, "
            f"but {_gigabytes(available)} are available; {remedy}"
        )


def _gigabytes(n_bytes: int) -> str:
    size = Decimal(int(n_bytes)) / 10**9  # a float would overflow at about 1,000 qubits
    return f"{size:,.1f} GB" if size < 10**12 else f"{size:.1e} GB"


def to_numpy(values: Any) -> NDArray[Any]:
    """An array, tensor, data frame or list as an array, without a copy where none is needed."""
    torch = sys.modules.get("torch")  # a tensor cannot exist before torch is loaded
    if torch is not None and isinstance(values, torch.Tensor):
        values = (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    return np.asarray(values)


def to_numbers(values: Any) -> NDArray[Any]:
    """As `to_numpy`, but a data frame whose columns differ in type gets their common one."""
    array = to_numpy(values)
    return np.array(array.tolist()) if array.dtype == object else array


def check_finite(name: str, values: NDArray[Any]) -> None:
    if not np.isfinite(values).all():
        index = np.argwhere(~np.isfinite(values))[0].tolist()
        raise ValueError(f"{name} must be finite, got {values[tuple(index)]} at {index}")


def data_rows(name: str, values: Any, *, matrix: bool = True) -> NDArray[Any]:
    """A model's input as a real, finite array of at least one row; 2-D if `matrix`."""
    data = to_numbers(values)
    if data.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got {data.dtype} values")
    if data.ndim == 0 or len(data) == 0 or (matrix and data.ndim != 2):
        raise ValueError(f"{name} must have shape (n_rows >= 1, n_features), got {data.shape}")
    check_finite(name, data)
    return data


def positive_class(y: Any, n_rows: int) -> NDArray[np.bool_]:
    """Which of `n_rows` binary labels, 0/1 or -1/+1 with both classes present, are 1."""
    labels = to_numpy(y).reshape(-1)
    if len(labels) != n_rows:
        raise ValueError(f"y must have one label for each of the {n_rows} rows, got {len(labels)}")
    positive: NDArray[np.bool_] = labels == 1
    n_others = n_rows - np.count_nonzero(positive)
    if not 0 < n_others < n_rows or all(np.count_nonzero(labels == v) != n_others for v in (0, -1)):
        found = list(dict.fromkeys(labels[:100_000].tolist()))
        raise ValueError(f"y must hold both classes, as 0/1 or -1/+1, got the values {found[:6]}")
    return positive
