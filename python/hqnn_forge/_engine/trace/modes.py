"""What the observers of torch calls share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_PROPERTIES = (
    "shape ndim dtype device layout is_cuda is_cpu is_sparse requires_grad grad_fn is_leaf"
)
_METHODS = "size dim numel __len__ is_floating_point is_complex is_contiguous is_inference"
METADATA = frozenset(
    [getattr(Tensor, name).__get__ for name in [*_PROPERTIES.split(), "_base", "_version"]]
    + [getattr(Tensor, name) for name in [*_METHODS.split(), "stride", "storage_offset"]]
    + [torch.is_floating_point, torch.is_complex, torch.numel]
)
"""The calls that say what kind of tensor it is, and nothing of its values."""

_WIDER = {torch.float64: torch.float64, torch.complex128: torch.complex128}
_WIDER |= dict.fromkeys([torch.float32, torch.float16, torch.bfloat16], torch.float64)
_WIDER |= {torch.complex64: torch.complex128}
_DOUBLES = frozenset(_WIDER.values())
_NESTING = frozenset([tuple, list, dict, slice])
_WRITING = ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__set__")


class Observer(TorchFunctionMode):
    """Hands each torch call of its block, in its own thread, to `on_call`."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func in METADATA:
            return func(*args, **(kwargs or {}))
        return self.on_call(func, tuple(args), kwargs or {})

    def on_call(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Nested arguments, with `change` of each item. Several times faster than torch's own."""
    kind = type(value)
    if kind is tuple or kind is list:
        return kind([map_leaves(change, item) for item in value])
    if kind is dict:
        return {name: map_leaves(change, item) for name, item in value.items()}
    if kind is slice:
        return slice(*map_leaves(change, (value.start, value.stop, value.step)))
    return change(value)


def leaves_in(value: Any) -> list[Any]:
    """The items that `map_leaves` visits, in its order."""
    found, kind = [], type(value)
    if kind not in _NESTING:
        return [value]
    if kind is slice:
        value = value.start, value.stop, value.step
    for item in value.values() if kind is dict else value:
        if type(item) in _NESTING:
            found += leaves_in(item)
        else:
            found.append(item)
    return found


def tensors_in(result: Any) -> list[Tensor]:
    if type(result) is Tensor:
        return [result]
    items = result if isinstance(result, tuple | list) else [result]
    return [item for item in items if isinstance(item, Tensor)]


def writes_in_place(func: Any) -> bool:
    name = getattr(func, "__name__", "")
    return name in _WRITING or (name.endswith("_") and not name.endswith("__"))


def call_widened(
    func: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any], tensors: Sequence[Tensor]
) -> Any:
    """Make a call in double precision if one of its `tensors` has that.

    We pass float64 to code that was written for float32, and torch's products refuse a mixture.
    """
    dtypes = {tensor.dtype for tensor in tensors} & _WIDER.keys() if len(tensors) > 1 else set()
    if dtypes <= _DOUBLES or dtypes.isdisjoint(_DOUBLES):
        return func(*args, **kwargs)
    target = tensors[0].dtype if writes_in_place(func) else None

    def widened(item: Any) -> Any:
        if not isinstance(item, Tensor) or item.dtype not in _WIDER:
            return item
        wide = _WIDER[item.dtype]
        return item.to(target if target and _WIDER.get(target) == wide else wide)

    return func(*map_leaves(widened, args), **map_leaves(widened, dict(kwargs)))
