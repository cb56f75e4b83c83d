"""Notices code whose course may depend on the values in its tensors."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

_READERS = frozenset(
    {"__array__", "__bool__", "__complex__", "__float__", "__index__", "__int__"}
    | {"allclose", "detach", "equal", "item", "numpy", "tolist"}
)


class ValueReads(TorchFunctionMode):
    """A block after which `seen` tells whether a tensor's value left autograd's sight in it.

    That is so if it became a Python or NumPy value, or if a mask or an index was computed.
    """

    seen = False

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        last = result[-1] if isinstance(result, tuple) and result else result  # as from `sort`
        if isinstance(last, Tensor) and not (last.is_floating_point() or last.is_complex()):
            self.seen = True
        self.seen |= getattr(func, "__name__", None) in _READERS
        return result
